weft_library(weights PUBLIC weft_checkpoint weft_engine PRIVATE Eigen3::Eigen)
weft_set_up_code(weft_weights)
