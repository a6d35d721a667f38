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

void Kernel::apply(MapOp map, const Position &position,
                   IRMapping &values) const {
  for (auto [tensor, scalar] :
       llvm::zip(map.getInputs(), map.getBody().getArguments()))
    values.map(scalar, values.contains(tensor) ? values.lookup(tensor)
                                               : input(tensor).load(position));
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
  if (MapOp map = op.getMap())
    apply(map, position, values);
  for (const auto &[result, access] : targets)
    access.store(values.lookup(result), position);
}

Index Kernel::resolve(Index &index, Index extent) const {
  index = select(index < 0, index + extent, index);
  Index valid = 0 <= index;
  valid = valid & (index < extent);
  e.when(valid < 1, [&] {
    LLVM::StoreOp::create(e, failureCode, failure, sizeof(int64_t))
        .setOrdering(LLVM::AtomicOrdering::monotonic);
  });
  return valid;
}

} // namespace fusec::codegen
