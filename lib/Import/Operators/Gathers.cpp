// Gathers and scatters. Indices into several axes become one, into those axes
// flattened.
#include "Parts.h"

namespace fusec::importer {
namespace {

Value indexInput(Node &n, StringRef name) {
  return n.convert(n[name], n.getI64Type());
}

/// A row-major position, built up axis by axis in a map's body.
class FlatIndex {
public:
  explicit FlatIndex(Node &n) : n(n), flat(n.extent(0)) {}

  /// For a position that is known to be on the axis.
  void add(Scalar position, Dim extent) {
    flat = flat * n.extent(extent) + position;
    total = total * extent;
  }
  /// For one from the model, which may count from the end.
  void addChecked(Scalar index, Dim extent) {
    index = index.to(flat.type());
    Scalar position = select(index < 0, index + n.extent(extent), index);
    Scalar isInside = (position >= 0) & (position < n.extent(extent));
    isValid = isValid ? *isValid & isInside : isInside;
    add(position, extent);
  }
  /// Out of range if any axis's index is, so that the run fails.
  Scalar value() const {
    return isValid ? select(*isValid, flat, n.extent(total)) : flat;
  }

private:
  Node &n;
  Scalar flat;
  Dim total = 1;
  std::optional<Scalar> isValid;
};

void requireWithin(Node &n, ArrayRef<Dim> shape, Value indices, int64_t axis) {
  for (auto [a, own, extent] :
       llvm::enumerate(shapeOf(indices), shape.take_front(rankOf(indices))))
    if (int64_t(a) != axis)
      n.requireAtMost(own, extent, "indices {} reach past the data {}", indices,
                      shape);
}

/// Where `indices`, which count along `axis`, point in a tensor of `shape`.
Value flatElements(Node &n, ArrayRef<Dim> shape, Value indices, int64_t axis) {
  requireWithin(n, shape, indices, axis);
  return n.apply({indices}, [&](Scalar index) {
    FlatIndex flat(n);
    for (auto [a, extent] : llvm::enumerate(shape))
      int64_t(a) == axis ? flat.addChecked(index, extent)
                         : flat.add(n.index(a), extent);
    return flat.value();
  });
}

/// From [batches, count, k] tuples to [batches, count] rows of a tensor of
/// [batches, extents...].
Value flatTuples(Node &n, Value tuples, ArrayRef<Dim> extents) {
  Shape shape = extentsOf(tuples, 0, 2);
  SmallVector<Value> columns;
  for (int64_t j : llvm::seq(std::ssize(extents)))
    columns.push_back(sliceAlong(n, tuples, 2, j, 1));
  auto rowOf = [&](ArrayRef<Scalar> tuple) {
    FlatIndex flat(n);
    flat.add(n.index(0), shape[0]);
    for (auto [index, extent] : llvm::zip(tuple, extents))
      flat.addChecked(index, extent);
    return flat.value();
  };
  return columns.empty() ? n.generate(shape, [&] { return rowOf({}); })
                         : n.reshape(n.applyToAll(columns, rowOf), shape);
}

/// The last extent of the input `indices`.
int64_t tupleLength(Node &n, int64_t most) {
  n.requireRank("indices", 1);
  Dim length = shapeOf(n["indices"]).back();
  if (!length.isConstant() || length.constant() > most)
    fail("the last extent of indices {} must be fixed, and at most {} for the "
         "data {}",
         n["indices"], most, n["data"]);
  return length.constant();
}

void requireOnAxis(Node &n, Value x, int64_t axis, int64_t index) {
  constexpr StringRef Message = "index {} is out of range for axis {} of {}";
  Dim extent = shapeOf(x)[axis];
  n.requireAtMost(index, extent - 1, Message, index, axis, x);
  n.requireAtMost(-extent, index, Message, index, axis, x);
}

Results gather(Node &n) {
  Value x = n["data"], indices = indexInput(n, "indices");
  int64_t axis = n.axis(rankOf(x), 0);
  HostTensor known = n.constantOf(indices);
  if (!known || known.size() == 0)
    return n.gather(x, indices, axis);

  std::vector<int64_t> picks = known.values<int64_t>();
  auto [low, high] = std::ranges::minmax(picks);
  requireOnAxis(n, x, axis, high);
  requireOnAxis(n, x, axis, low);
  // Evenly spaced indices make a slice.
  if ((low < 0) != (high < 0) || low < -MaxTensorBytes || high > MaxTensorBytes)
    return n.gather(x, indices, axis);
  int64_t step = picks.size() > 1 ? picks[1] - picks[0] : 1;
  for (auto [before, after] : llvm::zip(picks, llvm::drop_begin(picks)))
    if (after - before != step)
      return n.gather(x, indices, axis);
  Dim start = low < 0 ? shapeOf(x)[axis] + picks[0] : picks[0];
  return n.reshape(
      sliceAlong(n, x, axis, start, known.size(), step),
      join({extentsOf(x, 0, axis), shapeOf(indices), extentsOf(x, axis + 1)}));
}

Results gatherElementsOf(Node &n) {
  Value x = n["data"];
  n.requireRank("indices", rankOf(x), rankOf(x));
  return gatherElements(n, x, n["indices"], n.axis(rankOf(x), 0));
}

Results gatherNd(Node &n) {
  Value x = n["data"], indices = n["indices"];
  int64_t shared = n.integer("batch_dims", 0);
  if (shared < 0 || shared >= std::min(rankOf(x), rankOf(indices)))
    failToFit("batch_dims is {}, but must leave an axis of the data {} and of "
              "indices {}",
              shared, x, indices);
  int64_t length = tupleLength(n, rankOf(x) - shared), end = shared + length;
  Shape batch = extentsOf(x, 0, shared), rest = extentsOf(x, end);
  Shape picks = extentsOf(indices, shared, rankOf(indices) - 1);
  Value tuples =
      n.reshape(n.shaped("indices", join({batch, picks, Dim(length)})),
                {product(batch), product(picks), length});
  Value rows = n.reshape(x, {product(extentsOf(x, 0, end)), product(rest)});
  Value y = n.gather(rows, flatTuples(n, tuples, extentsOf(x, shared, end)), 0);
  return n.reshape(y, join({batch, picks, rest}));
}

Results reverseSequence(Node &n) {
  n.requireRank("input", 2);
  Value x = n["input"];
  int64_t time = n.integer("time_axis", 0), batch = n.integer("batch_axis", 1);
  if (std::minmax({time, batch}) != std::pair<int64_t, int64_t>(0, 1))
    fail("time_axis is {} and batch_axis is {}, but one must be 0 and the "
         "other 1",
         time, batch);
  Dim steps = shapeOf(x)[time];
  Value lengths = n.shaped("sequence_lens", {shapeOf(x)[batch]});
  Value indices = n.apply({alongAxis(n, lengths, batch, 2),
                           alongAxis(n, positions(n, steps), time, 2)},
                          [&](Scalar length, Scalar t) {
                            length = length.to(t.type());
                            Scalar from = select(t < length, length - 1 - t, t);
                            return select(length < 0, n.extent(steps), from);
                          });
  return gatherElements(n, x, indices, time);
}

StringRef reductionOf(Node &n) {
  return n.choice("reduction", {"none", "add", "mul", "max", "min", "mean"});
}

/// A scatter with the node's reduction.
Value scatterReducing(Node &n, Value x, Value indices, Value updates,
                      int64_t axis) {
  if (reductionOf(n) != "mean")
    return scatter(n, symbolizeCombiner(reductionOf(n)), x, indices, updates,
                   axis);
  Type element = elementOf(x), whole = n.getI64Type();
  if (element.isInteger(1))
    fail("bools have no mean");
  Type wide =
      element.isFloat()
          ? widen(element)
          : (element.isUnsignedInteger() ? n.getIntegerType(64, false) : whole);
  Value sums = n.scatter(Combiner::Add, n.convert(x, wide), indices,
                         n.convert(updates, wide), axis);
  Value counts =
      n.scatter(Combiner::Add, filled(n, shapeOf(x), 1, whole), indices,
                filled(n, shapeOf(updates), 1, whole), axis);
  return n.apply({sums, counts}, [&](Scalar sum, Scalar count) {
    count = count.to(wide);
    // Integers round down.
    if (!sum.isFloat())
      sum = sum - modulo(sum, count);
    return (sum / count).to(element);
  });
}

Results scatterElements(Node &n) {
  Value x = n["data"];
  n.requireRank("indices", rankOf(x), rankOf(x));
  requireSameType(n, "updates", x);
  int64_t axis = n.axis(rankOf(x), 0);
  Value indices = indexInput(n, "indices");
  Shape shape = shapeOf(indices), whole = shapeOf(x);
  Value updates = n.reshape(n.shaped("updates", shape), shape);
  whole[axis] = shape[axis];
  if (shape == whole)
    return scatterReducing(n, x, indices, updates, axis);
  auto flat = [&](Value v) { return n.reshape(v, {product(shapeOf(v))}); };
  Value places = flatElements(n, shapeOf(x), indices, axis);
  return n.reshape(scatterReducing(n, flat(x), flat(places), flat(updates), 0),
                   shapeOf(x));
}

struct Box {
  Integers starts, extents;
};

/// The box that `tuples` of `length` indices fill in row-major order, if any.
std::optional<Box> boxOf(ArrayRef<int64_t> tuples, int64_t length) {
  if (tuples.empty() || *llvm::min_element(tuples) < 0 ||
      *llvm::max_element(tuples) > MaxTensorBytes)
    return std::nullopt;
  Box box{Integers(tuples.take_front(length))};
  for (auto [first, last] : llvm::zip(box.starts, tuples.take_back(length)))
    box.extents.push_back(last - first + 1);
  int64_t count = std::ssize(tuples) / length;
  if (*llvm::min_element(box.extents) < 1 ||
      product(Shape(ArrayRef(box.extents))) != count)
    return std::nullopt;
  for (int64_t i = 0; i < count; ++i)
    for (int64_t j = length - 1, rest = i; j >= 0; rest /= box.extents[j--])
      if (tuples[i * length + j] != box.starts[j] + rest % box.extents[j])
        return std::nullopt;
  return box;
}

/// `x` with `block` in the place of `box`, from `axis` on.
Value replaceBox(Node &n, Value x, const Box &box, Value block, size_t axis) {
  if (axis == box.starts.size())
    return block;
  Dim start = box.starts[axis], end = start + box.extents[axis];
  Dim after = shapeOf(x)[axis] - end;
  Value middle = sliceAlong(n, x, axis, start, end - start);
  SmallVector<Value> parts = {replaceBox(n, middle, box, block, axis + 1)};
  if (start != 0)
    parts.insert(parts.begin(), sliceAlong(n, x, axis, 0, start));
  if (after != 0)
    parts.push_back(sliceAlong(n, x, axis, end, after));
  return n.concat(parts, axis);
}

Results scatterNd(Node &n) {
  Value x = n["data"], indices = indexInput(n, "indices");
  requireSameType(n, "updates", x);
  int64_t length = tupleLength(n, rankOf(x));
  Shape picks = extentsOf(indices, 0, rankOf(indices) - 1);
  Shape indexed = extentsOf(x, 0, length), rest = extentsOf(x, length);
  Value updates = n.shaped("updates", join({picks, rest}));

  // Exporters write an assignment to a slice like this.
  if (HostTensor known = n.constantOf(indices);
      known && reductionOf(n) == "none")
    if (std::optional<Box> box = boxOf(known.values<int64_t>(), length)) {
      for (auto [a, start, extent] : llvm::enumerate(box->starts, box->extents))
        requireOnAxis(n, x, a, start + extent - 1);
      Shape shape = join({Shape(ArrayRef(box->extents)), rest});
      return replaceBox(n, x, *box, n.reshape(updates, shape), 0);
    }
  Dim count = product(picks), width = product(rest);
  Value rows = flatTuples(n, n.reshape(indices, {1, count, length}), indexed);
  Value y = scatterReducing(n, n.reshape(x, {product(indexed), width}),
                            n.reshape(rows, {count, 1}),
                            n.reshape(updates, {count, width}), 0);
  return n.reshape(y, shapeOf(x));
}

Results tensorScatter(Node &n) {
  Value cache = n["past_cache"];
  int64_t rank = rankOf(cache), axis = n.axis(rank, -2);
  if (axis == 0)
    fail("the axis must not be 0, which counts the batch");
  n.requireRank("update", rank, rank);
  Shape shape = shapeOf(cache);
  Dim room = std::exchange(shape[axis], shapeOf(n["update"])[axis]);
  Value update = n.reshape(n.shaped("update", shape), shape);
  n.requireAtMost(shape[axis], room, "update {} is longer than the cache {}",
                  update, cache);
  bool wraps = n.choice("mode", {"linear", "circular"}) == "circular";
  Value starts = n["write_indices"]
                     ? n.reshape(n.shaped("write_indices", shape[0]), shape[0])
                     : n.scalar(0, n.getI64Type());
  Value indices = n.apply({alongAxis(n, starts, 0, rank),
                           alongAxis(n, positions(n, shape[axis]), axis, rank)},
                          [&](Scalar start, Scalar i) {
                            Scalar place = start.to(i.type()) + i,
                                   end = n.extent(room);
                            return wraps ? modulo(place, end)
                                         : select(place < 0, end, place);
                          });
  return n.scatter({}, cache, indices, update, axis);
}

constexpr StringRef Scatter = "any data, integer indices, any updates";

constexpr Operator Table[] = {
    {"Gather", "any data, integer indices", gather},
    {"GatherElements", "any data, integer indices", gatherElementsOf},
    {"GatherND", "any data, integer indices", gatherNd},
    {"ReverseSequence", "any input, integer sequence_lens", reverseSequence},
    {"Scatter", Scatter, scatterElements},
    {"ScatterElements", Scatter, scatterElements},
    {"ScatterND", Scatter, scatterNd},
    {"TensorScatter", "any past_cache update, integer write_indices?",
     tensorScatter},
};

} // namespace

Value gatherElements(Node &n, Value x, Value indices, int64_t axis) {
  Shape shape = shapeOf(indices);
  Integers axes = axesFrom(0, x);
  axes[axis] = GatherOp::Indexed;
  requireWithin(n, shapeOf(x), indices, axis);
  for (auto [a, extent] : llvm::enumerate(shape))
    if (int64_t(a) != axis)
      x = sliceAlong(n, x, int64_t(a), 0, extent);
  shape.resize(rankOf(x), 1);
  return n.gatherAt(x, n.reshape(n.convert(indices, n.getI64Type()), shape),
                    axes);
}

Value scatter(Node &n, std::optional<Combiner> combiner, Value x, Value indices,
              Value updates, int64_t axis) {
  if (elementOf(x).isInteger(1) && combiner == Combiner::Add)
    combiner = Combiner::Max;
  return n.scatter(combiner, x, indices, updates, axis);
}

ArrayRef<Operator> gatherOperators() { return Table; }

} // namespace fusec::importer
