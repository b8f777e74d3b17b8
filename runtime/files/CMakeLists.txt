weft_library(files
  PUBLIC weft_cluster nlohmann_json::nlohmann_json
  PRIVATE ICU::uc ICU::i18n ZLIB::ZLIB CURL::libcurl PkgConfig::xxhash PkgConfig::zstd
          OpenSSL::Crypto Eigen3::Eigen protobuf::libprotobuf)
