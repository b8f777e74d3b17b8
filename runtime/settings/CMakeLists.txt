weft_library(settings PUBLIC weft_optimizers weft_device weft_files PRIVATE protobuf::libprotobuf)
weft_set_up_code(weft_settings)
