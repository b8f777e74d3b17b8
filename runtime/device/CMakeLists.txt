weft_library(device FOLDERS cpu PUBLIC weft_compile weft_cluster PRIVATE ${CMAKE_DL_LIBS})
