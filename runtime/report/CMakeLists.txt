weft_library(report PUBLIC weft_job)
weft_set_up_code(weft_report)
