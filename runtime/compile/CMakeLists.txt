weft_library(compile PUBLIC weft_graph)
weft_set_up_code(weft_compile)
