weft_library(data
  PUBLIC weft_cluster weft_kernels nlohmann_json::nlohmann_json
  PRIVATE ZLIB::ZLIB PNG::PNG JPEG::JPEG CURL::libcurl OpenSSL::Crypto PkgConfig::xxhash
          PkgConfig::pcre2 PkgConfig::utf8proc Eigen3::Eigen
  FOLDERS images text)
