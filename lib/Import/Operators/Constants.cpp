// Operators that make tensors from attributes and shapes, or pass one on.
#include "Extents.h"
#include "Parts.h"

namespace fusec::importer {
namespace {

Results constant(Node &n) {
  if (n.has("value_string") || n.has("value_strings"))
    fail("the element type string is not supported");
  for (StringRef name : {"sparse_value", "value_float", "value_floats",
                         "value_int", "value_ints"})
    if (n.has(name))
      return n.constant(n.tensor(name));
  return n.constant(n.tensor("value"));
}

Results constantOfShape(Node &n) {
  Value value = n.has("value") ? n.constant(n.tensor("value"))
                               : n.scalar(0, n.getF32Type());
  if (product(shapeOf(value)) != 1)
    fail("'value' is {}, but must have one element", value);
  Shape shape = n.dims("input");
  for (Dim extent : shape)
    n.requireAtMost(0, extent, "the shape {} has a negative extent", shape);
  return n.broadcast(n.reshape(value, {}), shape);
}

/// An i64 tensor of `shape` with the given elements.
Value tensorOfDims(Node &n, ArrayRef<Dim> shape, ArrayRef<Dim> dims) {
  // Extents are never negative, though their formulas may not show it.
  for (Dim dim : dims)
    if (!n.guards().atMost(0, dim))
      n.guards().assume(dim);
  Value tensor = n.generate(shape, [&] {
    Scalar picked = n.extent(dims.empty() ? 0 : dims[0]);
    for (size_t i = 1; i < dims.size(); ++i) {
      Scalar here = equal(n.index(0), double(i));
      picked = select(here, n.extent(dims[i]), picked);
    }
    return picked;
  });
  HostTensor known = n.constantOf(tensor);
  return known ? n.constant(known) : tensor;
}

Results shape(Node &n) {
  Shape dims = shapeOf(n["data"]);
  int64_t rank = std::ssize(dims);
  auto clip = [&](int64_t axis) {
    return std::clamp<int64_t>(axis < 0 ? axis + rank : axis, 0, rank);
  };
  int64_t start = clip(n.integer("start", 0));
  int64_t count = std::max(clip(n.integer("end", rank)), start) - start;
  return tensorOfDims(n, {count}, ArrayRef(dims).slice(start, count));
}

Results size(Node &n) {
  return tensorOfDims(n, {}, {product(shapeOf(n["data"]))});
}

/// ceil((limit - start) / delta), or 0.
Dim lengthOfRange(Node &n, Value start, Value limit, Value delta) {
  std::vector<Real> known;
  for (StringRef name : {"start", "limit", "delta"})
    if (Value value = scalarInput(n, name); n.constantOf(value))
      known.push_back(*n.elements(name)[0].formula);
    else if (auto formulas = n.state.evaluator.formulasOf(value))
      known.push_back(formulas->front());
  if (known.size() == 3 && known[2].constant() == 0)
    fail("'delta' is 0");
  if (known.size() < 3 || !known[2].constant()) {
    Value count =
        n.apply({start, limit, delta}, [&](Scalar a, Scalar b, Scalar d) {
          Type wide = n.getF64Type();
          Scalar steps = ceil((b.to(wide) - a.to(wide)) / d.to(wide));
          return select(equal(d, 0), -1, maximum(steps, 0)).to(n.getI64Type());
        });
    return n.guards().max(
        toExtents(n, count, {"its step is 0, or its length"})[0], 0);
  }
  auto step = [&](Real::Kind kind, const Real &a, const Real &b) {
    return calculate(kind, a, b, false, n.guards());
  };
  Real span = step(Real::Add, known[1], step(Real::Mul, known[0], Dim(-1)));
  // Extents would saturate on the way.
  if (!elementOf(start).isFloat() &&
      std::abs(span.constant().value_or(0)) > 0x1p62)
    fail("the range is too large");
  return n.guards().max(ceilOf(step(Real::Div, span, known[2])), 0);
}

Results range(Node &n) {
  Value start = scalarInput(n, "start"), delta = scalarInput(n, "delta");
  Type element = elementOf(start), wide = widen(element);
  if (n.type("stash_type", wide).isF64() && wide != element)
    wide = n.getF64Type();
  Dim count = lengthOfRange(n, start, scalarInput(n, "limit"), delta);
  return n.apply({positions(n, count), start, delta},
                 [&](Scalar i, Scalar first, Scalar stride) {
                   Scalar offset = i.to(wide) * stride.to(wide);
                   return (first.to(wide) + offset).to(element);
                 });
}

Results eyeLike(Node &n) {
  n.requireRank("input", 2, 2);
  Type element = n.type("dtype", elementOf(n["input"]));
  int64_t diagonal = n.integer("k", 0);
  return n.generate(shapeOf(n["input"]), [&] {
    return equal(n.index(1) - n.index(0), n.extent(diagonal)).to(element);
  });
}

Results oneHot(Node &n) {
  if (n.elements("depth").size() != 1)
    fail("'depth' is {}, but must have one element", n["depth"]);
  Dim depth = toExtents(n, n["depth"], {"'depth'"})[0];
  n.requireAtMost(1, depth, "'depth' is {}, which is not positive", depth);
  int64_t rank = rankOf(n["indices"]) + 1, axis = n.axis(rank, -1);
  Value values = n.reshape(n.shaped("values", {2}), {2});
  return n.apply({withUnitAxis(n, n["indices"], axis),
                  alongAxis(n, positions(n, depth), axis, rank),
                  sliceAlong(n, values, 0, 0, 1),
                  sliceAlong(n, values, 0, 1, 1)},
                 [&](Scalar index, Scalar here, Scalar off, Scalar on) {
                   Scalar hot = index.to(here.type());
                   if (n.opset() >= 11)
                     hot = select(hot < 0, hot + n.extent(depth), hot);
                   return select(equal(hot, here), on, off);
                 });
}

Results dropout(Node &n) {
  n.ignore({"is_test", "seed", "ratio"});
  if (n.flag("training_mode") && n.real("ratio", 0.5) != 0)
    fail("training mode is not supported\n"
         "  help: export the model for inference");
  Value data = n["data"];
  Type mask = n.opset() < 10 ? elementOf(data) : n.getI1Type();
  return {data, filled(n, shapeOf(data), 1, mask)};
}

constexpr Operator Table[] = {
    {"Constant", "", constant},
    {"ConstantOfShape", "integer input", constantOfShape},
    {"Dropout", "float data, float ratio?, bool training_mode?", dropout},
    {"EyeLike", "any input", eyeLike},
    {"Identity", "any input", [](Node &n) { return Results(n["input"]); }},
    {"OneHot", "number indices, number depth, any values", oneHot},
    {"Range", "number start limit delta", range},
    {"Shape", "any data", shape},
    {"Size", "any data", size},
};

} // namespace

ArrayRef<Operator> constantOperators() { return Table; }

} // namespace fusec::importer
