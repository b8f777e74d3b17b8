weft_library(ops PUBLIC weft_graph)
weft_set_up_code(weft_ops)
