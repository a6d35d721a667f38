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

class LoopBuilder {
public:
  LoopBuilder(Node &n, const Loop &loop, LoopBody body)
      : n(n), loop(loop), body(body) {
    for (Value value : loop.initial)
      growth.emplace_back(rankOf(value), Dim(0));
  }

  /// Drafts the body. Returns how a carried value's shape changes, if that is
  /// not by steady growth.
  std::optional<std::string> draftSteadyBody() {
    draftBody();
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

  /// Only after draftSteadyBody has found no change.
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
    ValueRange outputs = emit(inputs, results, conditional).getOutputs();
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

  bool findGrowth() {
    if (loop.limit == Endless)
      return false;
    for (auto [first, next, amounts] :
         llvm::zip(loop.initial, iteration.carried, growth))
      for (auto [from, to, more] :
           llvm::zip(shapeOf(first), shapeOf(next), amounts))
        if (to != from && !draft->isLocal(to) && provablyAtMost(from, to)) {
          more = to - from;
          grows = true;
        }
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
  if (builder.draftSteadyBody())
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
  std::optional<std::string> change;
  {
    LoopBuilder builder(n, loop, body);
    change = builder.draftSteadyBody();
    if (!change)
      return builder.build();
  }
  return peel(n, loop, body, *change);
}

} // namespace fusec::importer
