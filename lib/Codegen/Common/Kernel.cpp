#include "Kernel.h"

#include "llvm/ADT/SetVector.h"

namespace fusec::codegen {

Kernel::Kernel(Emitter &e, FusedOp op, ValueRange buffers, Value failure,
               Value failureCode)
    : Addressing(op), e(e), failure(failure), failureCode(failureCode) {
  for (const auto &[tensor, layout] : reads)
    sources.try_emplace(tensor, e, layout, buffers[layout.buffer]);
  for (const auto &[tensor, layout] : writes)
    targets.emplace_back(tensor, Access(e, layout, buffers[layout.buffer]));
}

SmallVector<Value> Kernel::results() const {
  llvm::SmallSetVector<Value, 4> distinct(llvm::from_range,
                                          llvm::make_first_range(writes));
  return llvm::to_vector(distinct);
}

void Kernel::store(Value result, Value value, const Position &position) const {
  for (const auto &[written, access] : targets)
    if (written == result)
      access.store(value, position);
}

static Value emitIndex(Emitter &e, size_t axis, const Position &position) {
  int64_t width = position.lanes.width;
  Value first =
      e.splat(e.value(position.coordinates[axis], e.getI64Type()), width);
  if (axis != position.laneAxis())
    return first;
  return arith::AddIOp::create(e, first, e.iota(e.getI64Type(), width));
}

Value Kernel::fetch(Value tensor, const Position &position,
                    IRMapping &values) const {
  if (values.contains(tensor))
    return values.lookup(tensor);
  Operation *source = tensor.getDefiningOp();
  if (sources.contains(tensor)) {
    values.map(tensor, input(tensor).load(position));
  } else if (auto view = dyn_cast<ViewOp>(source)) {
    Position moved = position;
    for (auto [axis, coordinate] :
         llvm::zip(view.getAxes(), position.coordinates))
      moved.coordinates[axis] = coordinate;
    moved.trailing = rankOf(view) - 1 - view.getAxes()[position.laneAxis()];
    IRMapping there;
    values.map(tensor, fetch(view.getSource(), moved, there));
  } else if (auto gather = dyn_cast<GatherOp>(source)) {
    Values indices;
    for (Value operand : gather.getIndices())
      indices.push_back(fetchFor(gather, operand, position, values));
    values.map(tensor, emitGather(*this, gather, position, indices));
  } else if (auto convert = dyn_cast<ConvertOp>(source)) {
    values.map(tensor, e.convert(fetch(convert.getSource(), position, values),
                                 elementOf(tensor)));
  } else if (isa<LocalOp>(source)) {
    values.map(tensor, e.convert(emitElement(*this, source, position),
                                 elementOf(tensor)));
  } else {
    apply(cast<MapOp>(source), position, values);
  }
  return values.lookup(tensor);
}

IRMapping Kernel::preload(ArrayRef<Dim> shape, const Position &position) const {
  IRMapping values;
  bool isProduct = isa<ProductOp>(anchor);
  for (Operation &part : op.getBody()) {
    ValueRange operands;
    if (isa<ReduceOp>(part))
      operands = part.getOperands().take_front();
    if (isa<MapOp>(part) && shapeOf(part.getResult(0)) == shape &&
        !(isProduct && part.isBeforeInBlock(anchor)))
      operands = part.getOperands();
    for (Value operand : operands)
      if (sources.contains(operand))
        fetch(operand, position, values);
  }
  return values;
}

Value Kernel::fetchFor(Operation *reader, Value tensor,
                       const Position &position, IRMapping &values) const {
  Shape shape = shapeOf(tensor);
  if (values.contains(tensor) || sources.contains(tensor) ||
      shape == shapeOf(reader->getResult(0)))
    return fetch(tensor, position, values);
  Position own = position;
  for (auto [coordinate, extent] : llvm::zip(own.coordinates, shape))
    if (extent == 1)
      coordinate = 0;
  if (shape[position.laneAxis()] == 1)
    own.lanes = {};
  IRMapping there;
  Value value = fetch(tensor, own, there);
  values.map(tensor, own.lanes.width > 1
                         ? value
                         : e.splat(value, position.lanes.width));
  return values.lookup(tensor);
}

void Kernel::apply(MapOp map, const Position &position,
                   IRMapping &values) const {
  for (auto [tensor, scalar] :
       llvm::zip(map.getInputs(), map.getBody().getArguments()))
    values.map(scalar, fetchFor(map, tensor, position, values));
  for (Operation &scalar : map.getBody().without_terminator()) {
    Values operands;
    for (Value operand : scalar.getOperands())
      operands.push_back(values.lookup(operand));
    auto index = dyn_cast<IndexOp>(scalar);
    values.map(scalar.getResult(0),
               index ? emitIndex(e, index.getAxis(), position)
                     : emitScalar(e, &scalar, operands, position));
  }
  for (auto [output, scalar] : llvm::zip(map.getOutputs(), map.getYielded()))
    values.map(output, values.lookup(scalar));
}

void Kernel::finish(const Position &position, Value value) const {
  IRMapping values;
  if (anchor)
    values.map(anchor->getResult(0),
               e.convert(value, scalarType(elementOf(anchor->getResult(0)))));
  finish(position, values);
}

void Kernel::finish(const Position &position, IRMapping &values) const {
  // A result may take the place of an input that another needs.
  for (Value result : results())
    fetch(result, position, values);
  for (const auto &[result, access] : targets)
    access.store(values.lookup(result), position);
}

void Kernel::failIf(Index test) const {
  e.when(test, [&] {
    LLVM::StoreOp::create(e, failureCode, failure, sizeof(int64_t))
        .setOrdering(LLVM::AtomicOrdering::monotonic);
  });
}

Index Kernel::resolve(Index &index, Index extent) const {
  index = select(index < 0, index + extent, index);
  Index valid = 0 <= index;
  valid = valid & (index < extent);
  failIf(valid < 1);
  return valid;
}

} // namespace fusec::codegen
