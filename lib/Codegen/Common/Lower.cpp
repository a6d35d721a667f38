// Loops, vectors and math to the LLVM dialect.
#include "Expansions.h"
#include "fusec/Codegen/Codegen.h"

#include "mlir/Conversion/ArithToLLVM/ArithToLLVM.h"
#include "mlir/Conversion/ControlFlowToLLVM/ControlFlowToLLVM.h"
#include "mlir/Conversion/FuncToLLVM/ConvertFuncToLLVM.h"
#include "mlir/Conversion/LLVMCommon/ConversionTarget.h"
#include "mlir/Conversion/LLVMCommon/TypeConverter.h"
#include "mlir/Conversion/MathToLLVM/MathToLLVM.h"
#include "mlir/Conversion/MathToLibm/MathToLibm.h"
#include "mlir/Conversion/SCFToControlFlow/SCFToControlFlow.h"
#include "mlir/Conversion/VectorToLLVM/ConvertVectorToLLVM.h"
#include "mlir/Dialect/Arith/Transforms/Passes.h"
#include "mlir/Dialect/ControlFlow/IR/ControlFlow.h"
#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "mlir/Dialect/Math/Transforms/Passes.h"
#include "mlir/Transforms/WalkPatternRewriteDriver.h"

namespace fusec {

/// Single-precision functions that networks use become vector polynomials. The
/// rest come from musl on a CPU, and are expanded too on a GPU.
static LogicalResult expandMath(ModuleOp module, const Cpu *cpu) {
  codegen::expandFunctions(module, cpu);
  SmallVector<StringRef> expanded{math::LogOp::getOperationName(),
                                  math::TanhOp::getOperationName()};
  MLIRContext *context = module.getContext();
  RewritePatternSet expansions(context);
  populateMathPolynomialApproximationPatterns(expansions, [&](StringRef name) {
    return llvm::is_contained(expanded, name);
  });
  arith::populateExpandBFloat16Patterns(expansions);
  walkAndApplyPatterns(module, std::move(expansions));

  // Without an FMA instruction, math.fma would call the C library.
  module.walk([](math::FmaOp op) {
    OpBuilder builder(op);
    op->replaceAllUsesWith(LLVM::FMulAddOp::create(
        builder, op.getLoc(), op.getA(), op.getB(), op.getC()));
    op.erase();
  });

  // LLVM has an intrinsic for every other function.
  RewritePatternSet calls(context);
  populateMathToLibmConversionPatterns(calls);
  ConversionTarget target(*context);
  target.markUnknownOpDynamicallyLegal(
      [](Operation *op) { return !isa<math::ErfOp>(op); });
  return applyPartialConversion(module, target, std::move(calls));
}

/// `cpu` is null for a GPU's kernels.
static LogicalResult lower(ModuleOp module, const Cpu *cpu) {
  MLIRContext *context = module.getContext();
  context->loadDialect<cf::ControlFlowDialect>();
  if (failed(expandMath(module, cpu)))
    return failure();
  if (cpu)
    codegen::emulateHalves(module, *cpu);

  LLVMTypeConverter types(context);
  RewritePatternSet patterns(context);
  populateSCFToControlFlowConversionPatterns(patterns);
  cf::populateControlFlowToLLVMConversionPatterns(types, patterns);
  arith::populateArithToLLVMConversionPatterns(types, patterns);
  populateMathToLLVMConversionPatterns(types, patterns);
  populateVectorToLLVMConversionPatterns(types, patterns);
  populateFuncToLLVMConversionPatterns(types, patterns);
  LLVMConversionTarget target(*context);
  target.addLegalOp<ModuleOp>();
  target.addLegalDialect("nvvm");
  if (failed(applyFullConversion(module, target, std::move(patterns))))
    return failure();

  SmallVector<UnrealizedConversionCastOp> casts;
  module.walk([&](UnrealizedConversionCastOp cast) { casts.push_back(cast); });
  reconcileUnrealizedCasts(casts);
  return success();
}

LogicalResult lowerToLlvmDialect(Program &program, const Cpu &cpu) {
  if (program.device) {
    if (failed(lower(*program.device, nullptr)))
      return failure();
    // Only a function of the LLVM dialect can be marked as a kernel.
    for (auto kernel : program.device->getOps<LLVM::LLVMFuncOp>())
      kernel->setAttr("nvvm.kernel", UnitAttr::get(kernel.getContext()));
  }
  return lower(*program.host, &cpu);
}

} // namespace fusec
