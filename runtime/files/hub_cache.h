// The cache in which Hugging Face's libraries keep the models that they have downloaded.
#pragma once

#include <filesystem>

namespace weft {

// The snapshot that refs/main names, if `path` is a folder such as models--ORG--NAME, or else its
// only snapshot. Any other path is given back.
std::filesystem::path snapshot_in(const std::filesystem::path& path);

}  // namespace weft
