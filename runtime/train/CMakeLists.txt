add_subdirectory(checkpoint)

weft_library(train PUBLIC weft_graph weft_checkpoint PRIVATE PNG::PNG FOLDERS plan results)
weft_set_up_code(weft_train)
