weft_library(report PUBLIC weft_job PRIVATE OpenSSL::Crypto)
weft_set_up_code(weft_report)
