// Takes kernels apart again, so that the interpreter can run them.
#include "fusec/Graph/Builder.h"
#include "fusec/Reference/Interpreter.h"

namespace fusec {

void dissolveKernels(func::FuncOp model) {
  for (Operation &op : llvm::make_early_inc_range(model.front())) {
    GraphBuilder builder(&op);
    SmallVector<Value> results;
    if (auto kernel = dyn_cast<FusedOp>(op)) {
      IRMapping inner;
      inner.map(kernel.getBody().getArguments(), kernel.getInputs());
      for (Operation &part : kernel.getBody().without_terminator())
        builder.clone(part, inner);
      for (Value value : kernel.getYielded())
        results.push_back(inner.lookup(value));
    } else if (isa<MergeOp>(op)) {
      Value &sum = results.emplace_back(op.getOperand(0));
      for (Value part : op.getOperands().drop_front())
        sum = elementOf(part).isFloat() ? builder.map<arith::AddFOp>(sum, part)
                                        : builder.map<arith::OrIOp>(sum, part);
    } else {
      continue;
    }
    op.replaceAllUsesWith(results);
    op.erase();
  }
}

} // namespace fusec
