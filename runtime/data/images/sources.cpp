#include "runtime/data/images/sources.h"

#include <algorithm>

#include "layouts/messages.h"
#include "runtime/data/images/csv.h"
#include "runtime/data/images/decode.h"
#include "runtime/data/images/idx.h"
#include "runtime/data/images/lmdb.h"
#include "runtime/files/files.h"

namespace weft {
namespace {

namespace fs = std::filesystem;

constexpr int kMaxDepth = 4;
constexpr int64_t kMaxFolders = 2000;
constexpr int64_t kMaxFilesPerFolder = 2000;
constexpr std::string_view kFormats =
    "weft reads IDX files, LMDB databases, CSV files, and folders of PNG or JPEG pictures with one "
    "folder a class.";

struct Damage {
  fs::path path;
  std::string message;
};

struct Found {
  std::vector<ImageSource> sources;
  std::vector<ImageSource> idx_labels;
  std::vector<Damage> damage;  // Files that are named like data but are something else.
};

std::string name_of(const fs::path& path) {
  const fs::path normal = fs::absolute(path).lexically_normal();
  return (normal.has_filename() ? normal : normal.parent_path()).filename().string();
}

fs::path folder_of(const fs::path& path) {
  const fs::path folder = (path / "..").lexically_normal();
  return folder == "." && path.has_filename() ? fs::path(".") : folder;
}

std::string family(const fs::path& path) { return family_of(name_of(path)); }

bool is_folder(const fs::directory_entry& entry) {
  std::error_code unreadable;
  return entry.is_directory(unreadable);
}

// How many of its folders have pictures: 0, 1, or 2 for more.
int count_class_folders(const fs::path& folder) {
  int count = 0;
  for (const auto& entry : list_folder(folder)) {
    std::error_code error;
    int looked_at = 0;
    for (fs::directory_iterator it(entry.path(), error), end;
         !error && it != end && ++looked_at < 100; it.increment(error)) {
      if (it->path().filename().native().starts_with('.') || !is_picture_file(*it)) continue;
      if (++count == 2) return count;
      break;
    }
  }
  return count;
}

void examine_file(const fs::path& path, Role fallback, bool named_by_user, Found& found) {
  const std::string name = lower_case(name_of(path));
  const auto has = [&](std::string_view part) { return name.find(part) != std::string::npos; };
  const bool named_csv = has(".csv") || has(".tsv");
  const bool expected = named_by_user || named_csv || has("ubyte") || has("idx3") || has("idx1");
  const Role role = role_of(name_of(path)) == Role::unknown ? fallback : role_of(name_of(path));
  try {
    const std::string head = read_head(path);
    const std::string what = describe_wrong_file(head);
    if (const int dimensions = idx_dimensions(head); dimensions > 0) {
      const bool labels = dimensions == 1 || (dimensions == 2 && has("label"));
      (labels ? found.idx_labels : found.sources).push_back({ImageFormat::idx, path, {}, role});
    } else if (is_lmdb(head)) {
      found.sources.push_back({ImageFormat::lmdb, path, {}, role});
    } else if (what.empty() &&
               (named_csv || (!has("ubyte") && looks_like_csv(head, named_by_user)))) {
      found.sources.push_back({ImageFormat::csv, path, {}, role, role == Role::unknown});
    } else if (expected) {
      if (!what.empty()) refuse("{} is {}", path.string(), what);
      if (head.size() < 4)
        refuse("{} is cut short: it has only {} bytes", path.string(), head.size());
      refuse("{} is not image data in a known format: it starts with \"{}\". {}", path.string(),
             printable(head, 20), kFormats);
    }
  } catch (const InputError& error) {
    if (expected) found.damage.push_back({path, error.what()});
  }
}

// Adds the folder itself to `found` if it is one source. Otherwise adds its files, and gives its
// folders.
std::vector<fs::path> examine_folder(const fs::path& folder, bool is_root, Found& found) {
  const Role role = role_of(name_of(folder));
  std::error_code unreadable;
  if (fs::exists(folder / "data.mdb", unreadable)) {
    found.sources.push_back({ImageFormat::lmdb, folder, {}, role});
    return {};
  }
  std::vector<fs::path> folders;
  int64_t files = 0;
  for (const auto& entry : list_folder(folder)) {
    if (is_folder(entry)) {
      folders.push_back(entry.path());
    } else if (++files <= kMaxFilesPerFolder) {
      examine_file(entry.path(), is_root ? Role::unknown : role, false, found);
    }
  }
  const bool has_splits = std::any_of(folders.begin(), folders.end(), [](const fs::path& inner) {
    return role_of(name_of(inner)) != Role::unknown && count_class_folders(inner) > 0;
  });
  const int classes = has_splits ? 0 : count_class_folders(folder);
  const bool doubtful = classes == 1 && role == Role::unknown;
  if (classes > 0 && (!doubtful || is_root))
    found.sources.push_back({ImageFormat::folder, folder, {}, role, doubtful});
  return classes == 0 || doubtful ? folders : std::vector<fs::path>();
}

// Goes down level by level, and stops at the first one with data.
Found search(const fs::path& root) {
  Found found;
  std::vector<fs::path> level = {root};
  for (int depth = 0; depth <= kMaxDepth && !level.empty() && std::ssize(level) <= kMaxFolders;
       ++depth) {
    std::vector<fs::path> deeper;
    for (const fs::path& folder : level) {
      const std::vector<fs::path> inner = examine_folder(folder, depth == 0, found);
      deeper.insert(deeper.end(), inner.begin(), inner.end());
    }
    if (std::any_of(found.sources.begin(), found.sources.end(),
                    [](const ImageSource& source) { return !source.doubtful; })) {
      break;
    }
    level = std::move(deeper);
  }
  return found;
}

// The source that the user named, and what lies beside it under a matching name.
Found with_siblings(const fs::path& path, Found found) {
  const bool is_labels = found.sources.empty();
  const ImageSource named = is_labels ? found.idx_labels[0] : found.sources[0];
  if (named.format != ImageFormat::idx && named.role != Role::train) return found;
  std::error_code unreadable;
  for (fs::directory_iterator it(folder_of(path), unreadable), end; !unreadable && it != end;
       it.increment(unreadable)) {
    const std::string name = name_of(it->path());
    const Role role = role_of(name);
    if (name == name_of(path) || name.starts_with('.') || family_of(name) != family(path)) continue;
    if (role != named.role && (named.role != Role::train || role == Role::unknown)) continue;
    Found beside;
    if (is_folder(*it)) {
      if (role != named.role) examine_folder(it->path(), false, beside);
    } else {
      examine_file(it->path(), Role::unknown, false, beside);
    }
    for (const ImageSource& source : beside.sources) {
      if (source.format == named.format && (role != named.role || is_labels))
        found.sources.push_back(source);
    }
    if (named.format != ImageFormat::idx) continue;
    found.idx_labels.insert(found.idx_labels.end(), beside.idx_labels.begin(),
                            beside.idx_labels.end());
    found.damage.insert(found.damage.end(), beside.damage.begin(), beside.damage.end());
  }
  return found;
}

bool same_part(const fs::path& a, const fs::path& b) {
  return family(a) == family(b) && role_of(name_of(a)) == role_of(name_of(b));
}

// A damaged file is forgiven where the same content is there in another form, or where the data
// is of another format.
void refuse_damage(const Found& found) {
  for (const Damage& damage : found.damage) {
    const std::string name = lower_case(name_of(damage.path));
    const bool is_csv =
        name.find(".csv") != std::string::npos || name.find(".tsv") != std::string::npos;
    const bool is_labels = name.find("label") != std::string::npos && !is_csv;
    const std::vector<ImageSource>& good = is_labels ? found.idx_labels : found.sources;
    const bool has_twin = std::any_of(good.begin(), good.end(), [&](const auto& source) {
      return same_part(source.path, damage.path);
    });
    const bool matters =
        found.sources.empty() ||
        (role_of(name) != Role::unknown &&
         found.sources[0].format == (is_csv ? ImageFormat::csv : ImageFormat::idx));
    if (matters && !has_twin) throw InputError(damage.message);
  }
}

fs::path labels_for(const ImageSource& images, const Found& found) {
  const ImageSource* best = nullptr;
  int best_score = -1;
  for (const ImageSource& labels : found.idx_labels) {
    const int score = (family(labels.path) == family(images.path) ? 2 : 0) +
                      (folder_of(labels.path) == folder_of(images.path) ? 1 : 0);
    const bool only_one =
        std::all_of(found.sources.begin(), found.sources.end(), [&](const auto& other) {
          return other.format != ImageFormat::idx || family(other.path) == family(images.path);
        });
    if (labels.role == images.role && (score >= 2 || only_one) && score > best_score)
      best = &labels, best_score = score;
  }
  if (best == nullptr) {
    refuse(
        "{} has no file of labels beside it, such as train-labels-idx1-ubyte for "
        "train-images-idx3-ubyte",
        images.path.string());
  }
  return best->path;
}

// The one source of a role, of which there may be a gzipped and a plain form.
std::optional<ImageSource> only_source(const Found& found, Role role, const fs::path& root) {
  std::optional<ImageSource> chosen;
  std::vector<std::string> names;
  bool differ = false;
  for (const ImageSource& source : found.sources) {
    if (source.role != role) continue;
    if (!chosen) chosen = source;
    differ = differ || family(source.path) != family(chosen->path) ||
             folder_of(source.path) != folder_of(chosen->path);
    if (names.size() < 10) names.push_back(source.path.string());
  }
  if (differ)
    refuse("{} holds several data sets: {}. Give one of these as --data", root.string(),
           join(names));
  if (chosen && chosen->format == ImageFormat::idx) chosen->labels = labels_for(*chosen, found);
  return chosen;
}

}  // namespace

std::string to_string(ImageFormat format) {
  constexpr const char* kNames[] = {"IDX", "LMDB", "CSV", "image folders"};
  return kNames[static_cast<int>(format)];
}

ImageSources find_image_sources(const fs::path& path) {
  Found found;
  if (fs::is_directory(path)) {
    found = search(path);
    if (found.sources.size() == 1 && found.sources[0].path == path)
      found = with_siblings(path, found);
  } else if (name_of(path) == "data.mdb") {
    return find_image_sources(folder_of(path));
  } else {
    examine_file(path, Role::unknown, true, found);
    if (found.damage.empty()) found = with_siblings(path, found);
  }

  // A plain file comes before its gzipped form.
  const auto rank = [](const ImageSource& source) {
    return std::tuple(source.doubtful, source.format, source.path.extension() == ".gz",
                      source.path);
  };
  for (auto* list : {&found.sources, &found.idx_labels}) {
    std::sort(list->begin(), list->end(),
              [&](const auto& a, const auto& b) { return rank(a) < rank(b); });
  }
  refuse_damage(found);
  if (found.sources.empty()) {
    if (!found.idx_labels.empty())
      refuse("{} has no file of images beside it", found.idx_labels[0].path.string());
    refuse("{} holds no image data. {}", path.string(), kFormats);
  }

  ImageSources result;
  const ImageSource best = found.sources[0];
  std::erase_if(found.sources, [&](const ImageSource& source) {
    return source.format != best.format ||
           (source.doubtful && source.format == ImageFormat::folder && !best.doubtful);
  });
  result.train = only_source(found, Role::train, path);
  if (!result.train) result.train = only_source(found, Role::unknown, path);
  for (const Role role : {Role::test, Role::validation}) {
    if (const auto test = only_source(found, role, path)) result.tests.push_back(*test);
  }
  if (best.format == ImageFormat::idx && result.tests.empty()) {
    for (const ImageSource& labels : found.idx_labels) {
      if (labels.role == Role::test)
        refuse("{} has no file of images beside it", labels.path.string());
    }
  }
  return result;
}

}  // namespace weft
