fusec_library(fusec_verify LINK fusec_trial)
