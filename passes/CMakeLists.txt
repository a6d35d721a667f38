fusec_tablegen(Passes/Passes.td Passes/Passes.h.inc --gen-pass-decls --name=Fusec)

fusec_library(fusec_passes
  LINK fusec_reference fusec_target MLIRPass MLIRTransforms)
