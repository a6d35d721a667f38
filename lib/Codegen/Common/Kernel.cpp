#include "Kernel.h"

namespace fusec::codegen {

Kernel::Kernel(Emitter &e, FusedOp op, ValueRange addresses, Value failure,
               Value failureCode)
    : e(e), op(op), anchor(op.getAnchor()), domain(op.getDomain()),
      schedule(op.getScheduleAttr()), map(op.getMap()), failure(failure),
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

void Kernel::finish(const Position &position, Value value) const {
  IRMapping values;
  if (anchor) {
    value = convert(e, value, scalarType(elementOf(anchor->getResult(0))));
    values.map(anchor->getResult(0), value);
  }
  if (MapOp body = map) {
    for (auto [input, scalar] :
         llvm::zip(body.getInputs(), body.getBody().getArguments()))
      values.map(scalar, values.contains(input)
                             ? value
                             : reads.at(input).load(position));
    for (Operation &scalar : body.getBody().without_terminator()) {
      Values operands;
      for (Value operand : scalar.getOperands())
        operands.push_back(values.lookup(operand));
      values.map(scalar.getResult(0),
                 emitScalar(e, &scalar, operands, position));
    }
    for (auto [output, scalar] :
         llvm::zip(body.getOutputs(), body.getYielded()))
      values.map(output, values.lookup(scalar));
  }
  for (const auto &[result, access] : writes)
    access.store(values.lookup(result), position);
}

bool Kernel::runsOn(size_t outer, size_t inner, Dim extent) const {
  if (MapOp body = map) {
    for (IndexOp index : body.getBody().getOps<IndexOp>())
      if (index.getAxis() == outer || index.getAxis() == inner)
        return false;
    for (Value input : body.getInputs())
      if (reads.contains(input) &&
          !reads.at(input).runsOn(outer, inner, extent))
        return false;
  }
  return llvm::all_of(writes, [&](const auto &write) {
    return write.second.runsOn(outer, inner, extent);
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
