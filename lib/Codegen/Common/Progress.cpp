#include "Progress.h"

namespace fusec::codegen {

/// For a size or a number of iterations that only the run will reveal.
constexpr int64_t Guess = 256;

Dim countedWork(FusedOp kernel) {
  SharingAttr sharing = kernel.getSharingAttr();
  return !sharing || sharing.getParts().getValue()[0] == 1
             ? 0
             : sharing.getWork().getValue()[0];
}

static Dim guessing(Dim work, ArrayRef<StringRef> unknown) {
  return work.substitute([&](StringRef name) {
    return llvm::is_contained(unknown, name) ? Guess : Dim::symbol(name);
  });
}

/// Of `op` and the ops after it, if those have `later`.
static Dim workFrom(Operation *op, Dim later) {
  Dim own;
  if (auto kernel = dyn_cast<FusedOp>(op))
    own = countedWork(kernel);
  for (func::FuncOp callee : calleesOf(op)) {
    Dim body;
    for (Operation &inner : llvm::reverse(callee.front()))
      body = workFrom(&inner, body);
    own = max(own, body);
  }
  if (auto loop = dyn_cast<LoopOp>(op)) {
    Dim limit = loop.getLimit()[0];
    own = (guessing(own, loop.getCounter()) + IterationWork) *
          (loop.getConditional() ? min(limit, Guess) : limit);
  }
  SmallVector<StringRef> revealed = symbolsSetBy(op);
  return revealed.empty() ? own + later : guessing(own + later, revealed);
}

DenseMap<Operation *, Dim> estimateWork(func::FuncOp model) {
  DenseMap<Operation *, Dim> estimates;
  Dim later;
  for (Operation &op : llvm::reverse(model.front())) {
    SmallVector<StringRef> revealed = symbolsSetBy(&op);
    if (isa<IfOp, LoopOp>(op) ||
        (!revealed.empty() && mentions(later, [&](StringRef name) {
          return llvm::is_contained(revealed, name);
        })))
      estimates[&op] = later;
    later = workFrom(&op, later);
  }
  estimates[nullptr] = later;
  return estimates;
}

} // namespace fusec::codegen
