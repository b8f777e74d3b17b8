weft_library(kernels PUBLIC weft_layouts)
