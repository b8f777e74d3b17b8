weft_library(weights PUBLIC weft_checkpoint weft_engine)
weft_set_up_code(weft_weights)
