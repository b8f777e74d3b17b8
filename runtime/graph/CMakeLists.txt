weft_library(graph PUBLIC weft_layouts weft_kernels)
