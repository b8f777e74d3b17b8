weft_library(report PUBLIC weft_job PRIVATE PNG::PNG)
weft_set_up_code(weft_report)
