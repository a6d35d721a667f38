fusec_tablegen(Graph/Control.td Graph/Control.h.inc --gen-op-decls)
fusec_tablegen(Graph/Control.td Graph/Control.cpp.inc --gen-op-defs)

fusec_library(fusec_graph
  LINK fusec_target MLIRArithDialect MLIRDialectUtils MLIRFuncDialect MLIRMathDialect)
