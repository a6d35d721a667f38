fusec_library(fusec_tuning LINK fusec_trial)
