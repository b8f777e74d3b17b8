#include "runtime/checkpoint/run_folder.h"

#include "runtime/checkpoint/manifest.h"

namespace weft {

std::optional<std::filesystem::path> run_folder_of(const std::filesystem::path& path) {
  std::error_code ignored;
  if (exists(path / kSettingsName, ignored)) return path;
  if (exists(path / kManifestName, ignored) && exists(path / "../.." / kSettingsName, ignored))
    return path / "../..";
  return std::nullopt;
}

}  // namespace weft
