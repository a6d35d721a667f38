fusec_library(fusec_ops LINK fusec_trial)
