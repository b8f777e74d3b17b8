weft_library(models PUBLIC weft_train FOLDERS caffe)
weft_set_up_code(weft_models)
