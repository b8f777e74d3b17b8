weft_library(engine PUBLIC weft_optimizers weft_device PRIVATE Eigen3::Eigen)
weft_set_up_code(weft_engine)
