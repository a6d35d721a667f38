fusec_library(fusec_ops LINK fusec_driver fusec_runtime)
