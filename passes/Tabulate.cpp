#include "fusec/Graph/Builder.h"
#include "fusec/Passes/Passes.h"
#include "fusec/Reference/Interpreter.h"

#include "llvm/ADT/SetVector.h"

namespace fusec {

#define GEN_PASS_DEF_TABULATEPASS
#include "fusec/Passes/Passes.h.inc"

namespace {

/// The scalar ops that compute a value from nothing but `byte` and literals.
struct Function {
  Value byte;
  SetVector<Operation *> ops;
};

/// Adds the ops behind `value` to `function`. False if it needs more than
/// those.
bool collect(Value value, Function &function) {
  Operation *op = value.getDefiningOp();
  if (value == function.byte || function.ops.contains(op))
    return true;
  if (!op || isa<IndexOp, DimOp>(op) ||
      !llvm::all_of(op->getOperands(),
                    [&](Value operand) { return collect(operand, function); }))
    return false;
  function.ops.insert(op);
  return true;
}

/// The longest function that ends with `last`. Empty if there is none.
Function findFunction(QuantizeOp last) {
  for (DequantizeOp first : last->getBlock()->getOps<DequantizeOp>()) {
    Function function{first.getX()};
    if (first.getX().getType().isInteger(8) && collect(last, function) &&
        function.ops.contains(first))
      return function;
  }
  return {};
}

bool isCostly(const Function &function) {
  auto takesLong = [](Operation *op) {
    return isa<arith::DivFOp>(op) ||
           (isa<math::MathDialect>(op->getDialect()) &&
            !isa<math::AbsFOp, math::FmaOp>(op));
  };
  return llvm::any_of(function.ops, takesLong) ||
         llvm::count_if(function.ops, llvm::IsaPred<QuantizeOp>) > 1;
}

HostTensor tabulate(const Function &function, GraphBuilder &builder) {
  constexpr int64_t Entries = 256;
  HostTensor bytes({Entries}, builder.getI8Type());
  bytes.write(0, llvm::to_vector(llvm::seq(Entries)));
  Block draft;
  OpBuilder::InsertionGuard guard(builder);
  builder.setInsertionPointToEnd(&draft);
  Value argument = draft.addArgument(bytes.type(), builder.getLoc());
  Value all =
      builder.map(Dim(Entries), bytes.element(), argument, [&](ValueRange x) {
        IRMapping copies;
        copies.map(function.byte, x[0]);
        for (Operation *op : function.ops)
          builder.clone(*op, copies);
        return copies.lookup(function.ops.back()->getResult(0));
      });
  return llvm::cantFail(evaluate(all.getDefiningOp(), bytes))[0];
}

void tabulate(MapOp map) {
  auto ends = llvm::to_vector(map.getBody().getOps<QuantizeOp>());
  for (QuantizeOp last : llvm::reverse(ends)) {
    Function function =
        last.getType().isInteger(8) ? findFunction(last) : Function();
    if (!isCostly(function))
      continue;
    GraphBuilder builder(last);
    HostTensor table = tabulate(function, builder);
    SmallVector<int8_t> entries(table.bytes());
    last.replaceAllUsesWith(
        LookupOp::create(builder, function.byte, entries).getResult());
  }
  for (Operation &op : llvm::make_early_inc_range(llvm::reverse(map.getBody())))
    if (!ends.empty() && op.getNumResults() && op.use_empty())
      op.erase();
}

struct Tabulate : impl::TabulatePassBase<Tabulate> {
  void runOnOperation() override {
    for (FusedOp kernel : getOperation().getOps<FusedOp>())
      for (MapOp map : kernel.getBody().getOps<MapOp>())
        tabulate(map);
  }
};

} // namespace
} // namespace fusec
