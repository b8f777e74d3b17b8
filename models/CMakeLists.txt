weft_library(models PUBLIC weft_train)
weft_set_up_code(weft_models)
