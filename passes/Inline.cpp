#include "Support/KernelBuilder.h"
#include "Support/Sizes.h"
#include "fusec/Passes/Passes.h"

namespace fusec {

#define GEN_PASS_DEF_INLINEPASS
#include "fusec/Passes/Passes.h.inc"

namespace {

/// A table that is read more often than this is small beside its reader.
constexpr int64_t MostRepeats = 32;
/// Enough for a cubic filter over three axes.
constexpr int64_t MostOps = 1024;

bool mayFail(FusedOp kernel) {
  return !llvm::all_of(kernel.getBody().getOps<GatherOp>(),
                       std::mem_fn(&GatherOp::getInRange));
}

bool callsFunctions(FusedOp kernel) {
  auto look = [](Operation *op) {
    return isa<math::MathDialect>(op->getDialect()) &&
                   !isa<math::AbsFOp, math::CeilOp, math::FloorOp,
                        math::RoundEvenOp>(op)
               ? WalkResult::interrupt()
               : WalkResult::advance();
  };
  return kernel.walk(look).wasInterrupted();
}

/// Whether all that read `tensor`, in a kernel's body, ask for its elements one
/// by one, rather than for its address.
bool isAskedFor(Value tensor) {
  return llvm::all_of(tensor.getUses(), [](OpOperand &use) {
    Operation *user = use.getOwner();
    if (auto view = dyn_cast<ViewOp>(user))
      return view.isTranspose() && isAskedFor(view);
    if (auto anchor = dyn_cast<AnchorOp>(user))
      return anchor.takesPrologue() && use.getOperandNumber() == 0;
    return !isa<GatherOp>(user) || use.getOperandNumber() > 0;
  });
}

/// Whether `tensor` only goes into `anchor`, through maps of its own shape.
bool feeds(Value tensor, Operation *anchor) {
  auto passesOn = [&](Value result) {
    return shapeOf(result) == shapeOf(tensor) && feeds(result, anchor);
  };
  return llvm::all_of(tensor.getUsers(), [&](Operation *user) {
    return user == anchor ||
           (isa<MapOp>(user) && llvm::all_of(user->getResults(), passesOn));
  });
}

bool canInline(FusedOp producer, FusedOp reader) {
  SmallVector<Value> arguments;
  for (OpOperand &use : producer->getUses()) {
    if (use.getOwner() != reader)
      return false;
    arguments.push_back(reader.getBody().getArgument(use.getOperandNumber()));
  }
  AnchorOp anchor = reader.getAnchor(), own = producer.getAnchor();
  // A failure's message names one gather.
  if ((anchor && !anchor.takesPrologue()) ||
      !llvm::all_of(arguments, isAskedFor) ||
      (mayFail(producer) && mayFail(reader)) ||
      producer.countScalarOps() + reader.countScalarOps() > MostOps)
    return false;
  if (own)
    return anchor && anchor.admits(own) && isa<ProductOp>(*own) &&
           llvm::hasSingleElement(reader.getBody().getOps<AnchorOp>()) &&
           llvm::all_of(arguments, [&](Value x) { return feeds(x, anchor); });

  // A reduction has already taken in the plain maps that suit it.
  bool takesMaps = anchor && !isa<ReduceOp>(*anchor);
  if (!takesMaps && !producer.getGather() && !reader.getGather())
    return false;
  // Indices for [H, W] are computed 3 times for [3, H, W].
  Sizes sizes(reader);
  Shape asked = anchor ? shapeOf(anchor->getOperand(0)) : reader.getDomain();
  int64_t repeats =
      reader.getGather() && !callsFunctions(producer) ? MostRepeats : 1;
  return sizes.of(asked) <= repeats * sizes.of(producer.getDomain());
}

struct Inline : impl::InlinePassBase<Inline> {
  void runOnOperation() override {
    for (Operation *op = &getOperation().front().back(); op;
         op = op->getPrevNode())
      if (auto reader = dyn_cast<FusedOp>(op))
        while (FusedOp producer = findProducer(reader))
          moveInto(producer, reader);
  }

  static FusedOp findProducer(FusedOp reader) {
    for (Value input : reader.getInputs())
      if (auto producer = input.getDefiningOp<FusedOp>();
          producer && canInline(producer, reader))
        return producer;
    return nullptr;
  }
};

} // namespace
} // namespace fusec
