weft_library(device PUBLIC weft_compile weft_cluster)
