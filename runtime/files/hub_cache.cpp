#include "runtime/files/hub_cache.h"

#include <sstream>

#include "layouts/messages.h"
#include "runtime/files/text_stream.h"

namespace weft {

std::filesystem::path snapshot_in(const std::filesystem::path& path) {
  std::error_code unreadable;
  const auto has = [&](const char* name) {
    return std::filesystem::exists(path / name, unreadable);
  };
  if (path.empty() || !has("snapshots") || has("config.json") || has("checkpoints") ||
      has("model.safetensors") || has("tokenizer.json")) {
    return path;
  }
  std::string commit;
  if (has("refs/main")) std::istringstream(read_text_file(path / "refs/main", 1000)) >> commit;
  std::vector<std::string> names;
  for (const auto& entry : list_folder(path / "snapshots")) {
    names.push_back(entry.path().filename().string());
    if (names.back() == commit) return entry.path();
  }
  if (commit.empty() && names.size() == 1) return path / "snapshots" / names[0];
  refuse("{} is a cache of the Hub, but {}. Give one of the folders in its snapshots/: {}",
         path.string(),
         commit.empty() ? "has no refs/main" : "lacks the snapshot " + printable(commit, 64),
         names.empty() ? "there is none" : printable(join(names), 500));
}

}  // namespace weft
