add_subdirectory(checkpoint)

weft_library(train PUBLIC weft_ops weft_checkpoint)
