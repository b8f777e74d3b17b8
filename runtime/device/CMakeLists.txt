weft_library(device FOLDERS cpu PUBLIC weft_compile weft_cluster PRIVATE weft_cpu_kernels ${CMAKE_DL_LIBS})
