#include "Progress.h"

#include "Host.h"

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

func::FuncOp emitProceed(ModuleOp module) {
  Type pointer = LLVM::LLVMPointerType::get(module.getContext()),
       integer = IntegerType::get(module.getContext(), 64);
  Emitter e(module, "proceed", {pointer, integer, integer}, integer);
  returnIf(e, hasField(e, CallField::Supervisor) < 1, e.value(0));
  Value function = loadField(e, CallField::Proceed);
  returnIf(e, isNotNull(e, function) < 1, e.value(0));
  Values operands{function, loadField(e, CallField::Supervisor), e.argument(1),
                  e.argument(2)};
  auto type = LLVM::LLVMFunctionType::get(integer, {pointer, integer, integer});
  Index answer = e.index(LLVM::CallOp::create(e, type, operands).getResult());
  Index isNegative = answer < 0;
  func::ReturnOp::create(e, e.value(max(isNegative, 0 < answer)));
  return e.function();
}

Value HostEmitter::ask(Emitter &e, Index done, Index left) {
  Values arguments{e.argument(0), e.value(done), e.value(left)};
  return func::CallOp::create(e, proceeder, arguments).getResult(0);
}

void HostEmitter::stopIf(Emitter &e, Value stops) {
  returnIf(e, 0 < e.index(stops), text(e, "the run was cancelled"));
}

void HostEmitter::proceed(Emitter &e, Dim done, Dim left) {
  Indices work = countsWork ? e.indices({done, left}) : Indices{0, -1};
  stopIf(e, ask(e, work[0], work[1]));
}

} // namespace fusec::codegen
