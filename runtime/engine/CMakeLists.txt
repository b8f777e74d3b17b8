weft_library(engine PUBLIC weft_optimizers weft_device)
weft_set_up_code(weft_engine)
