weft_library(train PUBLIC weft_plan)
weft_set_up_code(weft_train)
