weft_library(plan PUBLIC weft_report)
weft_set_up_code(weft_plan)
