#include "Kernel.h"

#include "llvm/ADT/SetVector.h"

namespace fusec::codegen {

Kernel::Kernel(Emitter &e, FusedOp op, ValueRange addresses, Value failure,
               Value failureCode)
    : e(e), op(op), anchor(op.getAnchor()), domain(op.getDomain()),
      schedule(op.getScheduleAttr()), failure(failure),
      failureCode(failureCode) {
  for (auto [argument, address, input] :
       llvm::zip(op.getBody().getArguments(), addresses, op.getInputs())) {
    Access whole(e, address, argument.getType(), elementOf(input));
    reads.try_emplace(argument, whole);
    for (Operation *user : argument.getUsers())
      if (isa<ViewOp, UnpackOp>(user))
        reads.try_emplace(user->getResult(0),
                          isa<ViewOp>(user) ? whole.viewed(cast<ViewOp>(user))
                                            : whole);
  }
  for (auto [result, address, output] :
       llvm::zip(op.getYielded(), addresses.take_back(op.getNumResults()),
                 op.getOutputs())) {
    Access whole(e, address, result.getType(), elementOf(output));
    if (auto view = result.getDefiningOp<ViewOp>())
      writes.emplace_back(view.getSource(), whole.unviewed(view));
    else
      writes.emplace_back(result, whole);
  }
}

SmallVector<Value> Kernel::results() const {
  llvm::SmallSetVector<Value, 4> distinct(llvm::from_range,
                                          llvm::make_first_range(writes));
  return llvm::to_vector(distinct);
}

void Kernel::store(Value result, Value value, const Position &position) const {
  for (const auto &[written, access] : writes)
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
               convert(e, value, scalarType(elementOf(anchor->getResult(0)))));
  if (MapOp map = FusedOp(op).getMap())
    apply(map, position, values);
  for (const auto &[result, access] : writes)
    access.store(values.lookup(result), position);
}

std::optional<size_t> Kernel::blockedAxis() const {
  auto reduce = dyn_cast_if_present<ReduceOp>(anchor);
  if (!reduce || !reduce.getBlock())
    return std::nullopt;
  return reduce.getAxes()[0];
}

bool Kernel::runsOn(size_t outer, size_t inner, Dim extent) const {
  // The results of reductions stay where they are while terms run on.
  auto reduce = dyn_cast_if_present<ReduceOp>(anchor);
  bool areTerms =
      reduce && llvm::is_contained(reduce.getAxes(), int64_t(inner));
  if (blockedAxis() == inner || (blockedAxis() == outer && !areTerms))
    return false;
  auto follows = [&](Value tensor, const Access &access) {
    return (areTerms && shapeOf(tensor) == domain) ||
           access.runsOn(outer, inner, extent);
  };
  for (Operation &part : FusedOp(op).getBody()) {
    if (auto map = dyn_cast<MapOp>(part))
      for (IndexOp index : map.getBody().getOps<IndexOp>())
        if (index.getAxis() == outer || index.getAxis() == inner)
          return false;
    if (isa<MapOp, ReduceOp>(part))
      for (Value tensor : part.getOperands())
        if (reads.contains(tensor) && !follows(tensor, input(tensor)))
          return false;
  }
  return llvm::all_of(writes, [&](const auto &write) {
    return follows(write.first, write.second);
  });
}

std::optional<size_t> Kernel::pixelAxis(const Access *source) const {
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

bool Kernel::writesChannelsLast() const {
  return llvm::all_of(writes, [&](const auto &write) {
    return provablyAtMost(write.second.stride(domain.size() - 1), 1);
  });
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
