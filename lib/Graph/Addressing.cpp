#include "fusec/Graph/Addressing.h"

#include "fusec/Graph/Group.h"
#include "fusec/Graph/Pixels.h"

namespace fusec {

Shape stridesOf(ArrayRef<Dim> shape) {
  Shape strides;
  for (auto [axis, extent] : llvm::enumerate(shape))
    strides.push_back(extent == 1 ? 0 : product(shape.drop_front(axis + 1)));
  return strides;
}

Strided::Strided(Value tensor, unsigned buffer)
    : buffer(buffer), stored(elementOf(tensor)), element(stored),
      strides(stridesOf(shapeOf(tensor))) {}

Strided Strided::within(Value image, PixelsAttr format, Value floats) const {
  auto [layout, axis] = *layoutIn(image, format, shapeOf(floats));
  Strided result = *this;
  result.element = elementOf(floats);
  result.offset = orderOf(format).first;
  result.strides = layout;
  result.pixels = format;
  if (axis)
    result.channel = {.axis = *axis, .step = 1};
  return result;
}

Strided Strided::after(Operation *op) const {
  if (auto decode = dyn_cast<DecodeOp>(op))
    return within(decode.getSource(), decode.getPixels(), decode);
  Strided result = *this;
  if (isa<ConvertOp>(op))
    result.element = elementOf(op->getResult(0));
  auto view = dyn_cast<ViewOp>(op);
  if (!view)
    return result;
  result.fill = view.getFillAttr();
  Shape source = shapeOf(view.getSource());
  for (auto [axis, from, start, step, extent] :
       llvm::enumerate(view.getAxes(), view.getStarts(), view.getSteps(),
                       shapeOf(view.getResult()))) {
    int64_t moved = extent == 1 ? 0 : step;
    result.strides[axis] = strides[from] * moved;
    result.offset = result.offset + strides[from] * start;
    if (size_t(from) == channel.axis)
      result.channel = {axis, channel.start + start * channel.step,
                        channel.step * moved};
    if (result.fill && !view.keepsAxis(int64_t(axis)))
      result.bounds.push_back({axis, start, moved, source[from]});
  }
  return result;
}

Strided Strided::before(Operation *op) const {
  if (auto encode = dyn_cast<EncodeOp>(op))
    return within(encode, encode.getPixels(), encode.getSource());
  Strided result = *this;
  result.element = elementOf(op->getOperand(0));
  if (auto view = dyn_cast<ViewOp>(op))
    for (auto [axis, stride, from, start] :
         llvm::enumerate(strides, view.getAxes(), view.getStarts())) {
      result.strides[from] = stride;
      result.offset = result.offset - start * stride;
      if (axis == channel.axis)
        result.channel.axis = from;
    }
  return result;
}

bool Strided::runsOn(size_t outer, size_t inner, Dim extent) const {
  if (channel.step && !isUniform(pixels) &&
      (channel.axis == outer || channel.axis == inner))
    return false;
  return strides[outer] == strides[inner] * extent &&
         llvm::none_of(bounds, [&](const Bound &bound) {
           return bound.axis == outer || bound.axis == inner;
         });
}

int64_t Strided::widthAlong(size_t axis, Dim run, int64_t most) const {
  if (pixels || strides[axis] != 1)
    return 1;
  Shape steps = strides;
  steps[axis] = run;
  steps.push_back(offset);
  while (!llvm::all_of(steps, [&](Dim step) { return isMultiple(step, most); }))
    most /= 2;
  return most;
}

Addressing::Addressing(FusedOp op)
    : op(op), anchor(op.getAnchor()), domain(op.getDomain()) {
  unsigned buffer = 0;
  auto given = op->getAttrOfType<ArrayAttr>(StridesAttrName);
  auto next = [&](Value tensor) {
    Strided all(tensor, buffer++);
    if (ArrayRef<Dim> strides =
            given ? cast<DimsAttr>(given[all.buffer]).getValue()
                  : ArrayRef<Dim>();
        !strides.empty())
      all.strides.assign(strides);
    return all;
  };
  for (Value argument : op.getBody().getArguments())
    reads.try_emplace(argument, next(argument));
  for (Operation &part : op.getBody())
    if (isa<ViewOp, ConvertOp, DecodeOp, UnpackOp>(part))
      if (auto *source = reads.find(part.getOperand(0)); source != reads.end())
        reads.try_emplace(part.getResult(0), source->second.after(&part));
  for (Value value : op.getYielded()) {
    Strided place = next(value);
    while (isa<ViewOp, ConvertOp, EncodeOp>(value.getDefiningOp())) {
      place = place.before(value.getDefiningOp());
      value = value.getDefiningOp()->getOperand(0);
    }
    writes.emplace_back(value, place);
  }
}

std::optional<size_t> Addressing::blockedAxis() const {
  auto reduce = dyn_cast_if_present<ReduceOp>(anchor);
  if (!reduce || !reduce.getBlock())
    return std::nullopt;
  return reduce.getAxes()[0];
}

bool Addressing::runsOn(size_t outer, size_t inner, Dim extent) const {
  // The results of reductions stay where they are while terms run on.
  auto reduce = dyn_cast_if_present<ReduceOp>(anchor);
  bool areTerms =
      reduce && llvm::is_contained(reduce.getAxes(), int64_t(inner));
  if (op.getGather() || blockedAxis() == inner ||
      (blockedAxis() == outer && !areTerms))
    return false;
  auto follows = [&](Value tensor, const Strided &access) {
    return (areTerms && shapeOf(tensor) == domain) ||
           access.runsOn(outer, inner, extent);
  };
  for (Operation &part : op.getBody()) {
    if (auto map = dyn_cast<MapOp>(part))
      for (IndexOp index : map.getBody().getOps<IndexOp>())
        if (index.getAxis() == outer || index.getAxis() == inner)
          return false;
    if (isa<MapOp, ReduceOp>(part))
      for (Value tensor : part.getOperands())
        if (const auto *read = reads.find(tensor);
            read != reads.end() && !follows(tensor, read->second))
          return false;
  }
  return llvm::all_of(writes, [&](const auto &write) {
    return follows(write.first, write.second);
  });
}

std::optional<size_t> Addressing::pixelAxis(const Strided *source) const {
  size_t inner = domain.size() - 2;
  while (inner > 0 && domain[inner] == 1)
    --inner;
  Dim extent = domain[inner];
  for (size_t outer = inner; outer-- > 0; extent = extent * domain[outer])
    if (domain[outer] != 1 &&
        (!runsOn(outer, inner, extent) ||
         (source && !source->runsOn(outer, inner, extent))))
      return std::nullopt;
  return inner;
}

bool Addressing::writesChannelsLast() const {
  return llvm::all_of(writes, [&](const auto &write) {
    return provablyAtMost(write.second.strides.back(), 1);
  });
}

SmallVector<Loop> Addressing::loopsOver(ArrayRef<Dim> shape) const {
  SmallVector<Loop> loops;
  PaceAttr pace = op.getPaceAttr();
  for (size_t axis = shape.size(); axis-- > 0;) {
    if (shape[axis] == 1)
      continue;
    // A turn may have only some of the lines.
    if (isElementwise() && !loops.empty() &&
        !(pace && int64_t(loops[0].outermost) == pace.getAxis()) &&
        runsOn(axis, loops[0].axis, loops[0].extent))
      loops[0] = {.axis = loops[0].axis,
                  .extent = loops[0].extent * shape[axis],
                  .outermost = axis,
                  .stride = loops[0].extent};
    else
      loops.insert(loops.begin(), {axis, shape[axis]});
  }
  return loops;
}

DenseMap<Value, int> Addressing::countSweeps() const {
  DenseMap<Value, int> sweeps;
  for (Operation &part : op.getBody()) {
    if (!isComputation(&part))
      continue;
    int before = 0;
    for (Value operand : part.getOperands())
      before = std::max(before, sweeps.lookup(operand));
    for (Value result : part.getResults())
      sweeps[result] = before + isa<ReduceOp>(part);
  }
  return sweeps;
}

int Addressing::countAllSweeps() const {
  // A result of the source's shape is stored in a sweep of its own.
  int sweeps = 0;
  for (auto [tensor, before] : countSweeps())
    sweeps = std::max(sweeps, before + (shapeOf(tensor) != domain));
  return sweeps;
}

} // namespace fusec
