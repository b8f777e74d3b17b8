weft_library(graph PUBLIC weft_layouts weft_kernels)
weft_set_up_code(weft_graph)
