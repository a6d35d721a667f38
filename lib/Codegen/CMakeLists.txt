fusec_library(fusec_codegen
  PRECOMPILE <mlir/Dialect/LLVMIR/LLVMDialect.h> <mlir/Dialect/SCF/IR/SCF.h>
    <mlir/Dialect/Vector/IR/VectorOps.h>
  LINK fusec_graph fusec_target MLIRArithToLLVM MLIRArithTransforms MLIRControlFlowToLLVM
    MLIRFuncToLLVM MLIRMathToLLVM MLIRMathToLibm MLIRMathTransforms MLIRSCFToControlFlow
    MLIRNVVMDialect MLIRVectorToLLVM)
