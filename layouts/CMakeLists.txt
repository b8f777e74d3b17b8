weft_library(layouts)
