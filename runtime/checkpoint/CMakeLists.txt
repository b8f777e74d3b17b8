weft_library(checkpoint PUBLIC weft_device weft_files)
