weft_library(job PUBLIC weft_tasks weft_settings weft_weights)
weft_set_up_code(weft_job)
