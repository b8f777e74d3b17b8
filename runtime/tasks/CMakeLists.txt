weft_library(tasks PUBLIC weft_ops weft_data)
weft_set_up_code(weft_tasks)
