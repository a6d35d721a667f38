fusec_library(fusec_target LINK MLIRSupport)
