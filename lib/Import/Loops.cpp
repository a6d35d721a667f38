#include "Loops.h"

#include "Draft.h"

#include "fusec/abi.h"

namespace fusec::importer {
namespace {

Shape prepend(Dim first, Shape shape) {
  shape.insert(shape.begin(), first);
  return shape;
}

class LoopBuilder {
public:
  LoopBuilder(Node &n, const Loop &loop, LoopBody body)
      : n(n), loop(loop), body(body) {
    for (Value value : loop.initial)
      growth.emplace_back(rankOf(value), Dim(0));
  }

  Iteration build() {
    draftBody();
    // The first draft shows what grows, and the second allows for it.
    if (findGrowth())
      draftBody();
    SmallVector<Value> inputs, results;
    for (size_t index : llvm::seq(loop.initial.size()))
      results.push_back(
          padTo(n, nextValue(index), shapeAfter(index, loop.limit)));
    for (Value slice : iteration.stacked)
      results.push_back(aligned(slice));

    bool conditional = !isTrue(loop.starts) || !isTrue(iteration.goesOn);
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
  bool isTrue(Value flag) { return !flag || knownValue(n, flag) == Dim(1); }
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

  /// What the body gives for the carried value `index`, if it fits.
  Value nextValue(size_t index) {
    Value first = loop.initial[index], next = iteration.carried[index];
    if (elementOf(next) != elementOf(first))
      fail("carried value {} starts as {}, but the body makes it {}", index,
           elementOf(first), elementOf(next));
    auto refuse = [&] {
      fail("carried value {} starts as {}, but the body makes it {}\n"
           "  note: it must keep its shape or, in a loop whose trip count is "
           "known at compile time, grow by a fixed amount\n"
           "  help: start it at its final shape",
           index, first, next);
    };
    Shape wanted = shapeAfter(index, step + 1);
    if (rankOf(next) != rankOf(first))
      refuse();
    for (auto [got, expected, more] :
         llvm::zip(shapeOf(next), wanted, growth[index])) {
      if (got != expected && (more != 0 || (got - expected).isConstant()))
        refuse();
      n.requireEqual(got, expected, "carried value {} changes from {} to {}",
                     index, first, next);
    }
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
      stack = tensorType(prepend(loop.limit, shapeOf(stack)),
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
      Shape shape = prepend(steps, slice);
      last.stacked.push_back(
          shapeOf(stack) == prepend(loop.limit, slice)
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

} // namespace

Iteration buildLoop(Node &n, const Loop &loop, LoopBody body) {
  if (loop.limit != 1 || (loop.starts && knownValue(n, loop.starts) != Dim(1)))
    return LoopBuilder(n, loop, body).build();
  // A streaming model takes one step, which then fuses with its neighbours.
  Iteration only = body(0, loop.initial);
  for (Value &slice : only.stacked)
    slice = n.raiseRank(slice, rankOf(slice) + 1);
  return only;
}

} // namespace fusec::importer
