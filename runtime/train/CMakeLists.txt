weft_library(train PUBLIC weft_ops weft_device weft_data)
