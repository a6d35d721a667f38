#include "Loops.h"

#include "Draft.h"
#include "Operators/Parts.h"

#include "fusec/abi.h"

namespace fusec::importer {
namespace {

constexpr StringRef Changes =
    "carried value {} starts as {}, but the body makes it {}";

bool isTrue(Node &n, Value flag) {
  return !flag || knownValue(n, flag) == Dim(1);
}

void requireBoundedSizes(func::FuncOp body) {
  Bounds bounds(body);
  for (Operation &op : body.front())
    for (Value result : op.getResults()) {
      Dim count = bounds.largest(product(shapeOf(result)));
      if (count.substitute([](StringRef) { return 1; }).constant() >
          MaxTensorBytes)
        fail("a tensor of {} in its body grows with the iteration's number, "
             "which has no bound\n  help: pass --max-iterations N",
             result);
    }
}

/// An axis of a carried value that grows by amounts that only a run reveals.
struct RaggedAxis {
  size_t index;
  int64_t axis;
  Dim room;
};

class LoopBuilder {
public:
  LoopBuilder(Node &n, const Loop &loop, LoopBody body)
      : n(n), loop(loop), body(body) {
    for (Value value : loop.initial)
      growth.emplace_back(rankOf(value), Dim(0));
    draftBody();
  }

  SmallVector<RaggedAxis> findRaggedAxes() const {
    SmallVector<RaggedAxis> ragged;
    forEachGrowingAxis([&](size_t index, int64_t axis, Dim from, Dim more) {
      if (draft->isLocal(more))
        ragged.push_back(
            {index, axis, from + draft->largest(more) * loop.limit});
    });
    return ragged;
  }

  /// Allows for steady growth. Returns how a carried value's shape changes
  /// otherwise, if one does.
  std::optional<std::string> settle() {
    std::optional<std::string> change = findChange();
    if (!findGrowth())
      return change;
    try {
      draftBody();
    } catch (const Failure &failure) {
      if (!failure.isMisfit)
        throw;
      return change.value_or(failure.what());
    }
    std::optional<std::string> remaining = findChange();
    return remaining && change ? change : remaining;
  }

  /// Only after `settle` has found no change.
  Iteration build() {
    SmallVector<Value> inputs, results;
    for (size_t index : llvm::seq(loop.initial.size()))
      results.push_back(
          padTo(n, nextValue(index), shapeAfter(index, loop.limit)));
    for (Value slice : iteration.stacked)
      results.push_back(aligned(slice));

    bool conditional = !isTrue(n, loop.starts) || !isTrue(n, iteration.goesOn);
    bool counts = conditional && (grows || !iteration.stacked.empty());
    auto carryFirst = [&](Value next) {
      parameters.insert(parameters.begin(), draft->parameter(next.getType()));
      results.insert(results.begin(), next);
    };
    if (counts)
      carryFirst(toScalar(n, step + 1));
    if (conditional)
      carryFirst(orTrue(iteration.goesOn));
    auto slices = llvm::map_to_vector(iteration.stacked,
                                      [](Value x) { return shapeOf(x); });
    draft->close();

    if (conditional)
      inputs.push_back(orTrue(loop.starts));
    if (counts)
      inputs.push_back(n.scalar(0, n.getI64Type()));
    for (auto [index, value] : llvm::enumerate(loop.initial))
      inputs.push_back(padTo(n, value, shapeAfter(index, loop.limit)));
    LoopOp op = emit(inputs, results, conditional);
    if (loop.limit == Endless)
      requireBoundedSizes(calleesOf(op)[0]);
    ValueRange outputs = op.getOutputs();
    Dim steps =
        counts ? toExtent(n, outputs[1], "iterations", loop.limit) : loop.limit;
    return unpack(outputs.drop_front(conditional + counts), slices, steps);
  }

private:
  Value orTrue(Value flag) { return flag ? flag : n.scalar(1, n.getI1Type()); }

  /// Of the carried value `index`. Its memory has the shape at the limit.
  Shape shapeAfter(size_t index, Dim steps) const {
    Shape shape = shapeOf(loop.initial[index]);
    for (auto [extent, more] : llvm::zip(shape, growth[index]))
      extent = extent + more * steps;
    return shape;
  }

  void draftBody() {
    draft.emplace(n);
    step = declareSymbol(n, "step", loop.limit - 1);
    parameters.clear();
    SmallVector<Value> carried;
    for (auto [index, value] : llvm::enumerate(loop.initial)) {
      parameters.push_back(draft->parameter(
          tensorType(shapeAfter(index, loop.limit), elementOf(value))));
      carried.push_back(cropTo(n, parameters.back(), shapeAfter(index, step)));
    }
    iteration = body(step, carried);
  }

  /// Or that may grow. Only a loop with a limit has room for that.
  void forEachGrowingAxis(
      function_ref<void(size_t, int64_t, Dim from, Dim more)> visit) const {
    for (auto [index, first, next] :
         llvm::enumerate(loop.initial, iteration.carried))
      if (loop.limit != Endless && rankOf(first) == rankOf(next))
        for (auto [axis, from, to] :
             llvm::enumerate(shapeOf(first), shapeOf(next)))
          if (to != from &&
              (provablyAtMost(from, to) || (from != 1 && draft->isLocal(to))))
            visit(index, int64_t(axis), from, to - from);
  }

  bool findGrowth() {
    forEachGrowingAxis([&](size_t index, int64_t axis, Dim, Dim more) {
      if (!draft->isLocal(more)) {
        growth[index][axis] = more;
        grows = true;
      }
    });
    return grows;
  }

  std::optional<std::string> findChange() const {
    for (auto [index, first, next] :
         llvm::enumerate(loop.initial, iteration.carried)) {
      if (elementOf(next) != elementOf(first))
        fail(Changes, index, elementOf(first), elementOf(next));
      // Other extents may well be equal, which a guard then checks.
      auto differs = [&](auto axis) {
        auto [got, expected, more] = axis;
        return got != expected && (more != 0 || (got - expected).isConstant() ||
                                   provablyAtMost(expected, got) ||
                                   (expected == 1 && !draft->isLocal(got)));
      };
      if (rankOf(next) != rankOf(first) ||
          llvm::any_of(llvm::zip(shapeOf(next), shapeAfter(index, step + 1),
                                 growth[index]),
                       differs))
        return phrase(Changes, index, first, next);
    }
    return std::nullopt;
  }

  /// What the body gives for the carried value `index`.
  Value nextValue(size_t index) {
    Value next = iteration.carried[index];
    Shape wanted = shapeAfter(index, step + 1);
    for (auto [got, expected] : llvm::zip(shapeOf(next), wanted))
      n.requireEqual(got, expected, Changes, index, loop.initial[index], next);
    return shapeOf(next) == wanted ? next : n.reshape(next, wanted);
  }

  /// Kernels write straight into a stack, so each slice must start aligned.
  Value aligned(Value slice) {
    if (llvm::any_of(shapeOf(slice), [&](Dim d) { return draft->isLocal(d); }))
      fail("a scan output is {} in the body, which may differ between "
           "iterations",
           slice);
    Dim count = product(shapeOf(slice));
    int64_t unit = FUSEC_DEVICE_ALIGNMENT / byteWidth(elementOf(slice));
    return isMultiple(count, unit)
               ? slice
               : padTo(n, n.reshape(slice, {count}), {roundUp(count, unit)});
  }

  LoopOp emit(SmallVector<Value> inputs, ValueRange results, bool conditional) {
    size_t carried = inputs.size();
    SmallVector<Type> types(results.getTypes());
    for (Type &stack : llvm::drop_begin(types, carried))
      stack = tensorType(join({loop.limit, shapeOf(stack)}),
                         cast<ShapedType>(stack).getElementType());
    for (Type type : types)
      checkSize(shapeOf(type), cast<ShapedType>(type).getElementType());
    SetVector<Value> captures;
    draft->finish(results, captures);
    FlatSymbolRefAttr callee =
        draft->outline("body", parameters, captures.getArrayRef());
    llvm::append_range(inputs, captures);
    return LoopOp::create(n, types, *step.symbolName(), loop.limit,
                          callee.getValue(), inputs, carried, conditional,
                          DimsAttr());
  }

  /// Cuts the loop's results down to what `steps` iterations have written.
  Iteration unpack(ValueRange outputs, ArrayRef<Shape> slices, Dim steps) {
    Iteration last;
    for (size_t index : llvm::seq(loop.initial.size()))
      last.carried.push_back(
          cropTo(n, outputs[index], shapeAfter(index, steps)));
    for (auto [stack, slice] :
         llvm::zip(outputs.take_back(slices.size()), slices)) {
      Shape shape = join({steps, slice});
      last.stacked.push_back(
          shapeOf(stack) == join({loop.limit, slice})
              ? cropTo(n, stack, shape)
              : n.reshape(cropTo(n, stack, {steps, product(slice)}), shape));
    }
    return last;
  }

  Node &n;
  const Loop &loop;
  LoopBody body;
  /// For each axis of each carried value, what an iteration adds to it.
  SmallVector<Shape> growth;
  bool grows = false;

  std::optional<Draft> draft;
  Dim step;
  SmallVector<Value> parameters;
  Iteration iteration;
};

/// The first iteration, as part of the code around the loop.
Iteration firstIteration(Node &n, const Loop &loop, LoopBody body) {
  Iteration first = body(0, loop.initial);
  for (Value &slice : first.stacked)
    slice = n.raiseRank(slice, rankOf(slice) + 1);
  return first;
}

/// Carries each ragged axis padded to its room, and its extent beside it.
Iteration buildRagged(Node &n, Loop loop, LoopBody body,
                      ArrayRef<RaggedAxis> ragged) {
  auto pad = [&](SmallVector<Value> &values) {
    for (auto [index, axis, room] : ragged) {
      if (rankOf(values[index]) <= axis)
        fail("carried value {} changes its number of axes", index);
      Dim extent = shapeOf(values[index])[axis];
      n.requireAtMost(extent, room, "carried value {} grows ever faster",
                      index);
      values.push_back(toScalar(n, extent));
      values[index] = paddedAlong(n, values[index], axis, 0, room);
    }
  };
  auto crop = [&](ArrayRef<Value> padded) {
    SmallVector<Value> values(padded.drop_back(ragged.size()));
    for (auto [where, length] :
         llvm::zip(ragged, padded.take_back(ragged.size())))
      values[where.index] =
          sliceAlong(n, values[where.index], where.axis, 0,
                     toExtent(n, length, "length", where.room));
    return values;
  };
  pad(loop.initial);
  Iteration last = buildLoop(n, loop, [&](Dim step, ArrayRef<Value> carried) {
    Iteration next = body(step, crop(carried));
    pad(next.carried);
    return next;
  });
  last.carried = crop(last.carried);
  return last;
}

/// For a value that has its shape only after the first iteration, such as a sum
/// that starts as a scalar zero.
Iteration peel(Node &n, const Loop &loop, LoopBody body, StringRef change) {
  Dim runs = loop.starts ? toExtent(n, loop.starts, "condition", 1) : 1;
  for (Dim count : {runs, loop.limit})
    n.requireAtMost(1, count, "{}, so it needs an iteration", change);
  Iteration first = firstIteration(n, loop, body);
  Loop rest{loop.limit == Endless ? Endless : loop.limit - 1, first.goesOn,
            first.carried};
  auto later = [&](Dim step, ArrayRef<Value> carried) {
    return body(step + 1, carried);
  };
  LoopBuilder builder(n, rest, later);
  if (builder.settle())
    fail(
        "{}\n  note: after the first iteration it must keep its shape, or grow "
        "by a fixed amount for a bounded number of iterations\n  help: {}",
        change,
        loop.limit == Endless
            ? "pass --max-iterations N"
            : "carry a tensor of the final shape, and fill it in");
  Iteration last = builder.build();
  for (auto [head, stack] : llvm::zip(first.stacked, last.stacked)) {
    if (extentsOf(head, 1) != extentsOf(stack, 1))
      fail("a scan output changes its shape after the first iteration");
    stack = n.concat({head, stack}, 0);
  }
  return last;
}

} // namespace

Iteration buildLoop(Node &n, const Loop &loop, LoopBody body) {
  // A streaming model takes one step, which then fuses with its neighbours.
  if (loop.limit == 1 && isTrue(n, loop.starts))
    return firstIteration(n, loop, body);
  std::optional<LoopBuilder> builder(std::in_place, n, loop, body);
  SmallVector<RaggedAxis> ragged = builder->findRaggedAxes();
  std::optional<std::string> change;
  if (ragged.empty()) {
    change = builder->settle();
    if (!change)
      return builder->build();
  }
  builder.reset();
  return change ? peel(n, loop, body, *change)
                : buildRagged(n, loop, body, ragged);
}

} // namespace fusec::importer
