weft_library(optimizers PUBLIC weft_graph)
weft_set_up_code(weft_optimizers)
