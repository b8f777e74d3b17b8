weft_library(data PUBLIC weft_cluster weft_kernels)
