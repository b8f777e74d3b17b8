weft_library(compile PUBLIC weft_ops)
weft_set_up_code(weft_compile)
