weft_library(files
  PUBLIC weft_cluster nlohmann_json::nlohmann_json
  PRIVATE ZLIB::ZLIB CURL::libcurl PkgConfig::xxhash Eigen3::Eigen protobuf::libprotobuf)
