// Operators that rearrange or repeat all of a tensor's elements.
#include "Derive.h"
#include "Extents.h"
#include "Parts.h"

namespace fusec::importer {
namespace {

/// For a Squeeze without axes, which keeps the symbolic ones.
void requireNotOne(Node &n, ArrayRef<Dim> shape) {
  for (Dim extent : shape) {
    Dim margin = n.guards().max(extent - 1, 1 - extent) - 1;
    if (extent.isConstant() || n.guards().atMost(0, margin))
      continue;
    GuardOp::create(
        n, ArrayRef(margin),
        phrase(
            "{}: {} is 1, so a Squeeze without axes would remove it from {}, "
            "and that rank is not the one compiled for{}",
            n.call.label(), extent, shape,
            Bounds(boundsAt(n)).varies(extent)
                ? ""
                : "; compile for this size with --shape"));
  }
}

/// Reshape's `shape`. Any value that comes from the data may be 0 or -1, so the
/// run works out what it stands for.
Shape targetOf(Node &n, ArrayRef<Dim> from, bool keepsZero) {
  if (!n["shape"] || n.constantOf(n["shape"]))
    return n.dims("shape");
  Elements elements = n.elements("shape");
  if (llvm::all_of(elements, [&](const Element &element) {
        return element.formula ||
               computeFromShapes(n, element, std::identity());
      }))
    return n.dims("shape");

  Value given =
      n.convert(n.reshape(n["shape"], {std::ssize(elements)}), n.getI64Type());
  Value copied = n.apply({given}, [&](Scalar value) {
    for (auto [axis, extent] :
         llvm::enumerate(from.take_front(keepsZero ? 0 : elements.size())))
      value = select(equal(value, 0) & equal(n.index(0), double(axis)),
                     n.extent(extent), value);
    return value;
  });
  Value others = n.reduce(Combiner::Mul, copied, {0});
  Value extents = n.apply({copied, others}, [&](Scalar value, Scalar all) {
    return select(equal(value, -1) & (all < 0), n.extent(product(from)) / -all,
                  value);
  });
  Shape shape;
  for (auto [axis, element] : llvm::enumerate(elements))
    shape.push_back(element.formula
                        ? floorOf(*element.formula)
                        : toExtents(n,
                                    sliceAlong(n, extents, 0, int64_t(axis), 1),
                                    {"a value of 'shape'"})[0]);
  return shape;
}

Results reshape(Node &n) {
  Value x = n["data"];
  bool keepsZero = n.flag("allowzero");
  Shape from = shapeOf(x), written = targetOf(n, from, keepsZero),
        shape = written;
  if (n.state.looseRanks.contains(n.call.inputs[0]) && !keepsZero &&
      llvm::is_contained(written, 0))
    requireNotOne(n, from);
  Dim *inferred = nullptr;
  for (auto [axis, extent] : llvm::enumerate(shape)) {
    if (extent == -1 && !inferred) {
      inferred = &extent;
      extent = 1;
    } else if (extent == 0 && !keepsZero) {
      if (axis >= from.size())
        failToFit("shape {} copies axis {}, which {} lacks", written, axis,
                  from);
      extent = from[axis];
    } else {
      n.requireAtMost(0, extent, "shape {} has a negative extent", written);
    }
  }
  if (inferred && product(shape) == 0)
    failToFit("the -1 in shape {} could stand for any extent", written);
  if (inferred)
    *inferred = floorDiv(product(from), product(shape));
  n.requireEqual(product(from), product(shape),
                 "the elements of {} don't fit the shape {}", from, written);
  return n.reshape(x, shape);
}

Results flatten(Node &n) {
  Value x = n["input"];
  Shape shape = shapeOf(x);
  int64_t rank = rankOf(x);
  int64_t axis = n.integer("axis", 1) == rank ? rank : n.axis(rank, 1);
  return n.reshape(x, {product(ArrayRef(shape).take_front(axis)),
                       product(ArrayRef(shape).drop_front(axis))});
}

Results squeeze(Node &n) {
  Value x = n["data"];
  Integers axes = n.has("axes") ? n.axes("axes", rankOf(x)) : Integers();
  Shape shape;
  for (auto [axis, extent] : llvm::enumerate(shapeOf(x))) {
    // `x[:1]` has one row, unless it is empty.
    bool isSingle = extent != 0 && provablyAtMost(extent, 1);
    if (axes.empty() ? isSingle : llvm::is_contained(axes, int64_t(axis))) {
      n.requireEqual(extent, 1, "axis {} of {} can't be removed", axis, x);
      continue;
    }
    shape.push_back(extent);
  }
  if (axes.empty() && !n.state.looseRanks.contains(n.call.outputs[0]))
    requireNotOne(n, shape);
  return n.reshape(x, shape);
}

Results unsqueeze(Node &n) {
  Shape shape = shapeOf(n["data"]);
  int64_t rank = std::ssize(shape) + std::ssize(n.integers("axes"));
  if (rank > MaxRank)
    fail("the result has {} axes, and the limit is {}", rank, MaxRank);
  Integers axes = n.axes("axes", rank);
  llvm::sort(axes);
  for (int64_t axis : axes)
    shape.insert(shape.begin() + axis, 1);
  return n.reshape(n["data"], shape);
}

Results transpose(Node &n) {
  Value x = n["data"];
  Integers order = n.has("perm")
                       ? n.axes("perm", rankOf(x))
                       : llvm::to_vector(llvm::reverse(llvm::seq(rankOf(x))));
  if (std::ssize(order) != rankOf(x))
    failToFit("perm {} must name each axis of {}", order, x);
  return n.transpose(x, order);
}

Results expand(Node &n) {
  Shape wanted = n.dims("shape");
  for (Dim extent : wanted)
    n.requireAtMost(0, extent, "shape {} has a negative extent", wanted);
  Shape shape = n.broadcastShapes({shapeOf(n["input"]), wanted});
  return n.broadcast(n.conform(n["input"], shape), shape);
}

Results tile(Node &n) {
  Value x = n["input"];
  Shape repeats = n.dims("repeats");
  if (std::ssize(repeats) != rankOf(x))
    failToFit("repeats {} must have a value for each axis of {}", repeats, x);
  for (Dim count : repeats)
    n.requireAtMost(0, count, "repeats {} has a negative value", repeats);
  return n.repeat(x, repeats, /*eachElement=*/false);
}

int64_t blockSize(Node &n) {
  n.requireRank("input", 4, 4);
  int64_t size = n.integer("blocksize");
  if (size < 1 || size > INT16_MAX)
    fail("blocksize is {}, but must be from 1 to {}", size, INT16_MAX);
  return size;
}

Results depthToSpace(Node &n) {
  int64_t b = blockSize(n);
  Value x = n["input"];
  Shape s = shapeOf(x);
  Dim c = divideEvenly(n, x, 1, b * b);
  Value blocks = n.choice("mode", {"DCR", "CRD"}) == "DCR"
                     ? n.transpose(n.reshape(x, {s[0], b, b, c, s[2], s[3]}),
                                   {0, 3, 4, 1, 5, 2})
                     : n.transpose(n.reshape(x, {s[0], c, b, b, s[2], s[3]}),
                                   {0, 1, 4, 2, 5, 3});
  return n.reshape(blocks, {s[0], c, s[2] * b, s[3] * b});
}

Results spaceToDepth(Node &n) {
  int64_t b = blockSize(n);
  Shape s = shapeOf(n["input"]);
  Dim h = divideEvenly(n, n["input"], 2, b),
      w = divideEvenly(n, n["input"], 3, b);
  Value blocks = n.reshape(n["input"], {s[0], s[1], h, b, w, b});
  blocks = n.choice("mode", {"DCR", "CRD"}) == "DCR"
               ? n.transpose(blocks, {0, 3, 5, 1, 2, 4})
               : n.transpose(blocks, {0, 1, 3, 5, 2, 4});
  return n.reshape(blocks, {s[0], s[1] * b * b, h, w});
}

constexpr Operator Table[] = {
    {"DepthToSpace", "any input", depthToSpace},
    {"Expand", "any input, integer shape", expand},
    {"Flatten", "any input", flatten},
    {"Reshape", "any data, integer shape?", reshape},
    {"SpaceToDepth", "any input", spaceToDepth},
    {"Squeeze", "any data, integer axes?", squeeze},
    {"Tile", "any input, integer repeats", tile},
    {"Transpose", "any data", transpose},
    {"Unsqueeze", "any data, integer axes?", unsqueeze},
};

} // namespace

ArrayRef<Operator> reshapingOperators() { return Table; }

} // namespace fusec::importer
