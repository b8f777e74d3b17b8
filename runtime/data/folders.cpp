#include "runtime/data/folders.h"

#include <set>

#include "layouts/messages.h"
#include "runtime/data/fetch.h"
#include "runtime/files/files.h"

namespace weft {
namespace {

namespace fs = std::filesystem;

constexpr int kDeepestFolder = 32;

struct FolderWalk {
  // `real` is the folder's path without links. False once `visit` has had enough.
  bool enter(const fs::path& folder, const fs::path& real, int depth) {
    if (!entered.insert(real).second) {
      passed_over.add(folder, "a folder that has been read under another name");
      return true;
    }
    for (const fs::directory_entry& entry : list_folder(folder)) {
      if (!is_folder(entry)) {
        if (!visit(entry)) return false;
        continue;
      }
      const fs::path inner =
          entry.is_symlink() ? fs::canonical(entry) : real / entry.path().filename();
      const auto leads_to = [&](const fs::path& below) {
        return (below / "").native().starts_with((inner / "").native());
      };
      if (leads_to(real) || leads_to(root)) {
        passed_over.add(entry, "a link that leads back up");
      } else if (depth == kDeepestFolder) {
        passed_over.add(entry, fmt::format("more than {} folders deep", kDeepestFolder));
      } else if (!enter(entry, inner, depth + 1)) {
        return false;
      }
    }
    return true;
  }

  fs::path root;
  PassedOver& passed_over;
  const std::function<bool(const fs::directory_entry&)>& visit;
  std::set<fs::path> entered = {};
};

}  // namespace

fs::path locate_data(const std::string& path) {
  if (path.empty()) refuse("--data is missing: name a file or a folder");
  std::error_code error;
  if (fs::exists(path, error)) return path;
  if (std::error_code ignored; fs::exists(path + ".idx", ignored)) return path + ".bin";
  if (const RemoteDataset* remote = find_remote_dataset(path))
    return fetch_dataset(*remote, fetch_options_from_environment());
  refuse("cannot open the data {}: {}", path, error ? error.message() : "no such file or folder");
}

bool is_folder(const fs::directory_entry& entry) {
  std::error_code unreadable;
  return entry.is_directory(unreadable);
}

void walk_files(const fs::path& folder, PassedOver& passed_over,
                const std::function<bool(const fs::directory_entry&)>& visit) {
  FolderWalk walk{fs::canonical(folder), passed_over, visit};
  walk.enter(folder, walk.root, 0);
}

}  // namespace weft
