fusec_library(fusec_reference LINK fusec_graph)
