weft_library(ops PUBLIC weft_graph)
