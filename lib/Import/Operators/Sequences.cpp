// The operators on sequences. ../Sequences.h tells how those are represented.
#include "Extents.h"
#include "Reductions.h"

#include "mlir/Dialect/Utils/IndexingUtils.h"

namespace fusec::importer {
namespace {

using Items = SmallVector<Value>;

Value concatenate(Node &n, ArrayRef<Value> items, int64_t axis) {
  return delegate(n, "Concat", items, {{"axis", axis}})[0];
}

//===----------------------------------------------------------------------===//
// Sequences that are described
//===----------------------------------------------------------------------===//

/// What stands for `sequence` in its slot: its number.
Value describe(Node &n, Sequence sequence) {
  std::vector<Sequence> &all = n.state.sequences.described;
  all.push_back(std::move(sequence));
  return n.scalar(double(all.size() - 1), n.getI64Type());
}

Sequence inputSequence(Node &n) {
  return n.state.sequences.described[n.integer("input_sequence")];
}

/// The item at a position that varies, out of a vector that holds them all.
Value pick(Node &n, const Items &items, Dim position) {
  auto choose = [&](ArrayRef<Dim> values) {
    Dim value = values[0];
    for (int64_t next : llvm::seq<int64_t>(1, std::ssize(values)))
      value = value + (values[next] - values[next - 1]) *
                          min(max(position - next + 1, 0), 1);
    return value;
  };
  Items parts;
  Shape starts{0}, shape;
  for (Value item : items) {
    if (rankOf(item) != rankOf(items[0]))
      fail("its position varies, so the items must have one rank, but they are "
           "{} and {}",
           items[0], item);
    parts.push_back(n.reshape(item, product(shapeOf(item))));
    starts.push_back(starts.back() + shapeOf(parts.back())[0]);
  }
  for (int64_t axis : llvm::seq(rankOf(items[0])))
    shape.push_back(choose(
        llvm::map_to_vector(items, [&](Value x) { return shapeOf(x)[axis]; })));
  Dim start = shape == shapeOf(items[0]) ? position * product(shape)
                                         : choose(ArrayRef(starts).drop_back());
  return n.reshape(
      sliceAlong(n, concatenate(n, parts, 0), 0, start, product(shape)), shape);
}

Value describe(Node &n, const Items &items) {
  auto at = [items](Node &n, Dim position) {
    if (position.isConstant())
      return items[position.constant()];
    return pick(n, items, position);
  };
  return describe(n, Sequence{std::ssize(items), at});
}

Items itemsOf(Node &n, const Sequence &sequence) {
  constexpr int64_t MaxItems = 1 << 14;
  if (!sequence.length.isConstant() || sequence.length.constant() > MaxItems)
    fail(
        "its sequence has {} items, but must have a fixed number of at most {}",
        sequence.length, MaxItems);
  return llvm::map_to_vector(llvm::seq(sequence.length.constant()),
                             [&](int64_t i) { return sequence.at(n, i); });
}

/// The input `position`, counted from the front. By default, and at most,
/// `last`.
Dim positionIn(Node &n, Dim length, Dim last) {
  Value input = n["position"] ? scalarInput(n, "position") : toScalar(n, last);
  std::optional<Dim> given = knownValue(n, input);
  if (!given) {
    Value position = n.apply({n.convert(input, n.getI64Type())}, [&](Scalar p) {
      return select(p < 0, p + n.extent(length), p);
    });
    return toExtents(n, position, {"its position", "position", last})[0];
  }
  constexpr StringRef Message = "position {} is outside a sequence of {} items";
  n.requireAtMost(-length, *given, Message, *given, length);
  n.requireAtMost(*given, last, Message, *given, length);
  n.requireAtMost(0, last, Message, *given, length);
  return *given + length * n.guards().min(n.guards().max(-*given, 0), 1);
}

Results at(Node &n) {
  Sequence sequence = inputSequence(n);
  return sequence.at(n, positionIn(n, sequence.length, sequence.length - 1));
}

/// The items, and the place among them of `position`, which may be `beyond` the
/// last one.
std::pair<Items, int64_t> itemsToEdit(Node &n, int64_t beyond) {
  Items items = itemsOf(n, inputSequence(n));
  int64_t length = std::ssize(items), last = length - 1 + beyond;
  n.integer("position", last); // It must be constant.
  return {items, positionIn(n, length, last).constant()};
}

Results erase(Node &n) {
  auto [items, position] = itemsToEdit(n, 0);
  items.erase(items.begin() + position);
  return describe(n, items);
}

/// The value of all elements of `x`, if it is plain that they share one.
std::optional<Dim> commonValue(Node &n, Value x) {
  if (HostTensor known = n.constantOf(x); known && known.size() > 0) {
    std::vector<int64_t> values = known.values<int64_t>();
    return llvm::all_equal(values) ? std::optional<Dim>(values[0])
                                   : std::nullopt;
  }
  auto view = x.getDefiningOp<ViewOp>();
  if (view && !view.getFill() && product(shapeOf(view.getSource())) == 1)
    return knownValue(n, view.getSource());
  return std::nullopt;
}

/// Into parts of the given `sizes`.
Sequence splitUnevenly(Node &n, Value x, int64_t axis, Value sizes) {
  constexpr StringRef Message = "'split' does not add up to axis {} of {}";
  Dim extent = shapeOf(x)[axis], count = shapeOf(sizes)[0];
  if (std::optional<Dim> size = commonValue(n, sizes)) {
    n.requireEqual(*size * count, extent, Message, axis, x);
    return {count, [=](Node &n, Dim position) {
              return sliceAlong(n, x, axis, position * *size, *size);
            }};
  }
  // A negative size counts as one that is too large.
  Value counted = n.apply({sizes}, [&](Scalar size) {
    return select(size < 0, n.extent(extent + 1), size);
  });
  Role total{"the sum of 'split', or a value of it,", "total", extent};
  n.requireEqual(toExtents(n, sumOf(n, counted, 0), total)[0], extent, Message,
                 axis, x);
  return {count, [=](Node &n, Dim position) {
            Value before = sumOf(n, sliceAlong(n, sizes, 0, 0, position), 0);
            Dim start = toExtent(n, before, "start", extent);
            Dim size = toExtent(n, sliceAlong(n, sizes, 0, position, 1), "size",
                                extent);
            return sliceAlong(n, x, axis, start, size);
          }};
}

Results split(Node &n) {
  Value x = n["input"], sizes = n["split"];
  int64_t axis = n.axis(rankOf(x), 0);
  bool keepsAxis = n.flag("keepdims", true);
  if (sizes && rankOf(sizes) > 0) {
    n.requireRank("split", 0, 1);
    return describe(
        n, splitUnevenly(n, x, axis, n.convert(sizes, n.getI64Type())));
  }
  Dim extent = shapeOf(x)[axis], size = sizes ? scalarDim(n, "split") : 1;
  n.requireAtMost(1, size, "'split' is {}, which is not positive", size);
  auto at = [=](Node &n, Dim position) {
    // The standard keeps the axis if `split` is given. PyTorch's unbind and
    // ONNX Runtime don't.
    if (size == 1)
      return keepsAxis ? sliceAlong(n, x, axis, position, 1)
                       : itemAlong(n, x, axis, position);
    Dim start = position * size;
    return sliceAlong(n, x, axis, start, n.guards().min(size, extent - start));
  };
  return describe(n, Sequence{ceilDiv(extent, size), at});
}

//===----------------------------------------------------------------------===//
// Sequences that are vectors
//===----------------------------------------------------------------------===//

/// `item` as a part of the result of the ConcatFromSequence `join`.
Value partOf(Node &join, Value item) {
  return join.flag("new_axis")
             ? withUnitAxis(join, item, join.axis(rankOf(item) + 1))
             : item;
}

/// The vector that holds `items`.
Value flatten(Node &n, ArrayRef<Value> items) {
  Node join(*n.call.join, items[0], n.state, n.getInsertionBlock());
  Value part = about(n.call.join->label(), [&] {
    auto parts =
        llvm::map_to_vector(items, [&](Value x) { return partOf(join, x); });
    Value all = concatenate(n, parts, join.axis(rankOf(parts[0])));
    return n.transpose(all, frontFirst(join.integer("axis"), rankOf(all)));
  });
  n.state.sequences.rows[&n.call] = {extentsOf(part, 1)};
  return n.reshape(part, product(shapeOf(part)));
}

/// The reverse, for all items at once.
Value unflatten(Node &n, Value vector) {
  std::optional<Shape> row;
  for (const auto &[call, added] : n.state.sequences.rows) {
    if (call->join != n.call.join)
      continue;
    const Shape &shape = added.extents;
    if (added.varies)
      fail("the items of {} may differ in other axes than the joined one: "
           "those are {}",
           call->label(), shape);
    constexpr StringRef Message =
        "can't join items whose other axes are {} and {}";
    row = row.value_or(shape);
    if (row->size() != shape.size())
      failToFit(Message, *row, shape);
    for (auto [a, b] : llvm::zip(*row, shape))
      n.requireEqual(a, b, Message, *row, shape);
  }
  if (!row)
    failToFit("its sequence is empty");
  n.requireAtMost(1, product(*row), "its items have no elements");
  Value all = n.reshape(
      vector, join({divideEvenly(n, vector, 0, product(*row)), *row}));
  n.ignore({"new_axis"});
  return n.transpose(
      all, invertPermutationVector(frontFirst(n.integer("axis"), rankOf(all))));
}

//===----------------------------------------------------------------------===//
// Operators on both
//===----------------------------------------------------------------------===//

Results empty(Node &n) {
  Type element = n.type("dtype", n.getF32Type());
  return n.call.join ? filled(n, {0}, 0, element) : describe(n, Items());
}

Results construct(Node &n) {
  return n.call.join ? flatten(n, n.inputs()) : describe(n, Items(n.inputs()));
}

Results insert(Node &n) {
  Value sequence = n["input_sequence"];
  if (n.call.join) {
    requireSameType(n, "tensor", sequence);
    return concatenate(n, {sequence, flatten(n, n["tensor"])}, 0);
  }
  // It has passed through control flow, and yet nothing joins it.
  if (!n.constantOf(sequence))
    return sequence;
  auto [items, position] = itemsToEdit(n, 1);
  items.insert(items.begin() + position, n["tensor"]);
  return describe(n, items);
}

Results concat(Node &n) {
  if (n.call.join)
    return unflatten(n, n["input_sequence"]);
  Items parts = itemsOf(n, inputSequence(n));
  if (parts.empty())
    failToFit("its sequence is empty");
  for (Value &part : parts)
    part = partOf(n, part);
  return concatenate(n, parts, n.integer("axis"));
}

Results length(Node &n) {
  Value count = toScalar(n, inputSequence(n).length);
  // Shape arithmetic then carries it along.
  knownValue(n, count);
  return count;
}

constexpr Operator Table[] = {
    {"ConcatFromSequence", "any input_sequence", concat},
    {"SequenceAt", "any input_sequence, integer position", at},
    {"SequenceConstruct", "any inputs...", construct},
    {"SequenceEmpty", "", empty},
    {"SequenceErase", "any input_sequence, integer position?", erase},
    {"SequenceInsert", "any input_sequence, any tensor, integer position?",
     insert},
    {"SequenceLength", "any input_sequence", length},
    {"SplitToSequence", "any input, integer split?", split},
};

} // namespace

ArrayRef<Operator> sequenceOperators() { return Table; }

} // namespace fusec::importer
