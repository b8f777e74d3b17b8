weft_library(test_support PUBLIC weft_layouts PRIVATE weft_cluster)
target_compile_definitions(weft_test_support PRIVATE WEFT_SOURCE_DIR="${weft_SOURCE_DIR}")
