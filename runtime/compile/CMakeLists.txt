weft_library(compile PUBLIC weft_graph)
