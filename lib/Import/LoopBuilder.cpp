#include "LoopBuilder.h"

#include "Operators/Parts.h"

#include "fusec/abi.h"

namespace fusec::importer {

bool isTrue(Node &n, Value flag) {
  return !flag || knownValue(n, flag) == Dim(1);
}

Value orTrue(Node &n, Value flag) {
  return flag ? flag : n.scalar(1, n.getI1Type());
}

LoopBuilder::LoopBuilder(Node &n, const Loop &loop, LoopBody body,
                         RaggedAxes ragged)
    : n(n), loop(loop), body(body), ragged(std::move(ragged)) {
  for (Value value : loop.initial)
    growth.emplace_back(rankOf(value), Dim(0));
  draftBody();
}

bool LoopBuilder::seemsToGrow(size_t index) const {
  Dim more = product(shapeOf(iteration.carried[index])) -
             product(shapeOf(loop.initial[index]));
  more = more.substitute([&](StringRef name) {
    Dim symbol = Dim::symbol(name);
    return symbol == step ? 1 : draft->isLocal(symbol) ? symbol : 1200;
  });
  return !provablyAtMost(more, 0);
}

RaggedAxes LoopBuilder::findRaggedAxes() const {
  RaggedAxes found;
  forEachChange([&](size_t index, int64_t axis, Dim from, Dim to) {
    std::optional<Dim> allowance, more = draft->allowed(to - from);
    if (!draft->isLocal(to)) {
      if (from == 1 || (to - from).isConstant() || provablyAtMost(from, to))
        return;
      if (!seemsToGrow(index))
        allowance = max(from, to);
    } else if (more && (*more == 0 || loop.limit != Endless)) {
      allowance = from + *more * loop.limit;
    } else if (!seemsToGrow(index)) {
      allowance = from;
    }
    found.push_back({index, axis, allowance});
  });
  return found;
}

RaggedAxes LoopBuilder::findChangingAxes() const {
  RaggedAxes found;
  forEachChange([&](size_t index, int64_t axis, Dim from, Dim to) {
    found.push_back(
        {index, axis,
         provablyAtMost(to, from) ? std::optional(from) : std::nullopt});
  });
  return found;
}

bool LoopBuilder::needsFirstIteration() const {
  auto isLocal = [&](Dim extent) { return draft->isLocal(extent); };
  return !llvm::equal(loop.initial, iteration.carried, [](Value a, Value b) {
    return rankOf(a) == rankOf(b);
  }) || llvm::any_of(iteration.stacked, [&](Value slice) {
    return llvm::any_of(shapeOf(slice), isLocal);
  });
}

SmallVector<Type> LoopBuilder::sliceTypes() const {
  return llvm::to_vector(ValueRange(iteration.stacked).getTypes());
}

bool LoopBuilder::settle() {
  try {
    if (findGrowth())
      draftBody();
  } catch (const Failure &failure) {
    if (!failure.isMisfit)
      throw;
    return false;
  }
  bool changes = needsFirstIteration();
  forEachChange([&](auto...) { changes = true; }, step + 1);
  return !changes;
}

Iteration LoopBuilder::build() {
  SmallVector<Value> inputs, results;
  NamedAttrList sets;
  for (auto [index, axis, allowance] : ragged) {
    Dim symbol = starts[index][axis];
    Dim next = shapeOf(iteration.carried[index])[axis];
    guardRange(n, symbol, next, /*isFinal=*/false);
    sets.set(*symbol.symbolName(),
             DimsAttr::get(n.getContext(),
                           Shape{shapeOf(loop.initial[index])[axis], next}));
  }
  for (size_t index : llvm::seq(loop.initial.size()))
    results.push_back(padToRoom(index, nextValue(index)));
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
    carryFirst(orTrue(n, iteration.goesOn));
  auto slices = llvm::map_to_vector(iteration.stacked,
                                    [](Value x) { return shapeOf(x); });
  draft->close();

  declareRaggedAxes();
  for (auto [index, axis, allowance] : ragged)
    guardRange(n, starts[index][axis], shapeOf(loop.initial[index])[axis],
               /*isFinal=*/false);
  if (conditional)
    inputs.push_back(orTrue(n, loop.starts));
  if (counts)
    inputs.push_back(n.scalar(0, n.getI64Type()));
  for (auto [index, value] : llvm::enumerate(loop.initial))
    inputs.push_back(padToRoom(index, value));
  LoopOp op = emit(inputs, results, conditional);
  if (!sets.empty())
    op.setSetsAttr(sets.getDictionary(n.getContext()));
  for (auto [index, axis, allowance] : ragged)
    guardRange(n, starts[index][axis], starts[index][axis], /*isFinal=*/true);
  ValueRange outputs = op.getOutputs();
  Dim steps =
      counts ? toExtent(n, outputs[1], "iterations", loop.limit) : loop.limit;
  return unpack(outputs.drop_front(conditional + counts), slices, steps);
}

Shape LoopBuilder::shapeAfter(size_t index, Dim steps) const {
  Shape shape = starts[index];
  for (auto [extent, more] : llvm::zip(shape, growth[index]))
    extent = extent + more * steps;
  return shape;
}

Shape LoopBuilder::shapeAfter(size_t index, Dim steps, Value value) const {
  Shape shape = shapeAfter(index, steps);
  for (const RaggedAxis &each : ragged)
    if (each.index == index)
      shape[each.axis] = shapeOf(value)[each.axis];
  return shape;
}

Value LoopBuilder::padToRoom(size_t index, Value value) {
  return padTo(n, value, shapeAfter(index, loop.limit, value));
}

void LoopBuilder::declareRaggedAxes() {
  starts =
      llvm::map_to_vector(loop.initial, [](Value x) { return shapeOf(x); });
  for (auto [index, axis, allowance] : ragged)
    starts[index][axis] = declareSize(n, "length", std::nullopt, allowance);
}

void LoopBuilder::draftBody() {
  draft.emplace(n);
  declareRaggedAxes();
  step = declareSymbol(n, "step",
                       loop.limit == Endless ? std::nullopt
                                             : std::optional(loop.limit - 1));
  parameters.clear();
  SmallVector<Value> carried;
  for (auto [index, value] : llvm::enumerate(loop.initial)) {
    parameters.push_back(draft->parameter(
        tensorType(shapeAfter(index, loop.limit), elementOf(value))));
    carried.push_back(cropTo(n, parameters.back(), shapeAfter(index, step)));
  }
  iteration = body(step, carried);
  for (auto [index, first, next] :
       llvm::enumerate(loop.initial, iteration.carried))
    if (elementOf(next) != elementOf(first))
      fail("carried value {} starts as {}, but the body makes it {}", index,
           elementOf(first), elementOf(next));
}

void LoopBuilder::forEachChange(
    function_ref<void(size_t, int64_t, Dim from, Dim to)> visit,
    Dim steps) const {
  const Guards &known = n.guards();
  for (auto [index, first, next] :
       llvm::enumerate(loop.initial, iteration.carried))
    if (rankOf(first) == rankOf(next))
      for (auto [axis, start, own, from, to] :
           llvm::enumerate(starts[index], shapeOf(first),
                           shapeAfter(index, steps), shapeOf(next)))
        if (start == own && !(known.atMost(from, to) && known.atMost(to, from)))
          visit(index, int64_t(axis), from, to);
}

bool LoopBuilder::findGrowth() {
  forEachChange([&](size_t index, int64_t axis, Dim from, Dim to) {
    if (loop.limit != Endless && provablyAtMost(from, to)) {
      growth[index][axis] = to - from;
      grows = true;
    }
  });
  return grows;
}

Value LoopBuilder::nextValue(size_t index) {
  Value next = iteration.carried[index];
  Shape wanted = shapeAfter(index, step + 1, next);
  return shapeOf(next) == wanted ? next : n.reshape(next, wanted);
}

Value LoopBuilder::aligned(Value slice) {
  Dim count = product(shapeOf(slice));
  int64_t unit = FUSEC_DEVICE_ALIGNMENT / byteWidth(elementOf(slice));
  return isMultiple(count, unit)
             ? slice
             : padTo(n, n.reshape(slice, {count}), {roundUp(count, unit)});
}

LoopOp LoopBuilder::emit(SmallVector<Value> inputs, ValueRange results,
                         bool conditional) {
  size_t carried = inputs.size();
  SmallVector<Type> types(results.getTypes());
  llvm::copy(ValueRange(parameters).getTypes(), types.begin());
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
                        nullptr, DimsAttr());
}

Iteration LoopBuilder::unpack(ValueRange outputs, ArrayRef<Shape> slices,
                              Dim steps) {
  Iteration last;
  for (size_t index : llvm::seq(loop.initial.size()))
    last.carried.push_back(cropTo(n, outputs[index], shapeAfter(index, steps)));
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

} // namespace fusec::importer
