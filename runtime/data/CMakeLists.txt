weft_library(data
  PUBLIC weft_files weft_kernels
  PRIVATE PNG::PNG JPEG::JPEG PkgConfig::webp PkgConfig::zimg ICU::uc
          OpenSSL::Crypto PkgConfig::pcre2 PkgConfig::utf8proc Eigen3::Eigen
  FOLDERS arrays images jinja pictures records text tokenizers)
