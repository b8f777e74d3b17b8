weft_library(optimizers PUBLIC weft_ops)
weft_set_up_code(weft_optimizers)
