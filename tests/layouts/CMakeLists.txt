weft_test(layouts SOURCES layouts_test.cpp LIBRARIES weft_layouts)
