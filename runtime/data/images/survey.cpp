#include "runtime/data/images/survey.h"

#include <algorithm>
#include <cstring>
#include <set>

#include "layouts/messages.h"
#include "runtime/data/folders.h"
#include "runtime/data/images/readers.h"
#include "runtime/files/files.h"
#include "runtime/files/format.h"
#include "runtime/files/text_stream.h"

namespace weft {
namespace {

namespace fs = std::filesystem;

constexpr int kMaxDepth = 4;
constexpr int64_t kMaxFolders = 2000;
constexpr int64_t kMaxFilesPerFolder = 2000;

Role role_or(const fs::path& path, Role otherwise) {
  const std::string name = name_of(path);
  if (lower_case(name).starts_with("data_batch_")) return Role::train;
  return role_of(name) == Role::unknown ? otherwise : role_of(name);
}

// Looks at its first files only. Unless `nested`, those in further folders do not count.
bool has_pictures(const fs::path& folder, bool nested) try {
  bool found = false;
  int64_t seen = 0;
  const auto look = [&](const fs::directory_entry& entry) {
    found = !is_folder(entry) && why_no_picture(entry).empty();
    return !found && ++seen < kMaxFilesPerFolder;
  };
  if (PassedOver ignored; nested) {
    walk_files(folder, ignored, look);
  } else {
    for (const auto& entry : list_folder(folder)) {
      if (!look(entry)) break;
    }
  }
  return found;
} catch (const InputError&) {
  return false;
}

// The first two of its folders that have pictures.
std::vector<fs::path> class_folders(const fs::path& folder, bool nested) {
  std::vector<fs::path> classes;
  for (const auto& entry : list_folder(folder)) {
    if (classes.size() < 2 && is_folder(entry) && has_pictures(entry, nested))
      classes.push_back(entry);
  }
  return classes;
}

// For a text whose name does not say CSV. One that the user named need only have enough digits.
bool is_table_of_numbers(std::string_view text, bool named_by_user) {
  const auto share = [&](std::string_view characters) {
    const auto count = std::ranges::count_if(
        text, [&](char c) { return characters.find(c) != std::string_view::npos; });
    return static_cast<double>(count) / static_cast<double>(text.size());
  };
  return share("0123456789") > 0.15 &&
         (named_by_user || (share(",;\t") > 0.08 && share("{[") == 0));
}

// Too narrow for the pixels of most images, and so more likely a list of labels or boxes.
bool is_narrow(std::string_view text) {
  const std::string plain = with_plain_line_ends(text);
  const auto separators = std::ranges::count_if(
      plain, [](char c) { return c != 0 && std::strchr(",;|\t ", c) != nullptr; });
  return separators < 16 * std::ranges::count(plain, '\n');
}

void examine_file(const fs::path& path, Role of_folder, bool named_by_user, Survey& found) {
  const std::string name = lower_case(name_of(path));
  const auto has = [&](std::string_view part) { return name.find(part) != std::string::npos; };
  std::optional<ImageFormat> named_like;
  if (has("ubyte") || has("idx3") || has("idx1")) named_like = ImageFormat::idx;
  if (has("data_batch_") || has("test_batch")) named_like = ImageFormat::cifar;
  if (has(".csv") || has(".tsv")) named_like = ImageFormat::csv;
  const Role role = role_or(path, of_folder);
  try {
    const Recognized file = recognize(path);
    const bool is_text = file.format == Format::text || file.format == Format::csv;
    if (file.format == Format::idx) {
      const int dimensions = static_cast<uint8_t>(file.head[3]);
      const bool labels = dimensions == 1 || (dimensions == 2 && has("label"));
      (labels ? found.idx_labels : found.sources).push_back({ImageFormat::idx, path, role});
    } else if (file.format == Format::lmdb) {
      found.sources.push_back({ImageFormat::lmdb, path, role});
    } else if (file.format == Format::cifar10 || file.format == Format::cifar100) {
      found.sources.push_back({ImageFormat::cifar, path, role});
    } else if (is_text && (named_like ? named_like == ImageFormat::csv
                                      : is_table_of_numbers(file.head, named_by_user))) {
      const bool narrow = is_narrow(file.head);
      found.sources.push_back(
          {ImageFormat::csv, path, role, role == Role::unknown || narrow, narrow});
    } else if (file.format != Format::empty && file.head.size() < 4) {
      refuse("{} is cut short: it has only {} bytes", path.string(), file.head.size());
    } else {
      refuse("{} is {}. {}", path.string(), describe(file), kImageFormats);
    }
  } catch (const InputError& error) {
    if (named_by_user || named_like)
      found.damage.push_back({{named_like.value_or(ImageFormat::idx), path, role}, error.what()});
  }
}

struct Place {
  fs::path folder;
  Role role;  // Its own, or that of the split around it.
};

// Beside bus/images and car/images, train/images is the class of trains, and no split.
bool is_class_like_its_neighbours(const Place& place, const std::vector<Place>& neighbours) {
  const std::vector<fs::path> inner = class_folders(place.folder, false);
  return inner.size() == 1 &&
         2 * std::ranges::count_if(neighbours,
                                   [&](const Place& other) {
                                     std::error_code unreadable;
                                     return role_of(name_of(other.folder)) == Role::unknown &&
                                            fs::exists(other.folder / inner[0].filename(),
                                                       unreadable);
                                   }) >=
             std::ssize(neighbours);
}

// Adds the folder itself to `found` if it is one source. Otherwise adds its files, and gives the
// folders to look into.
std::vector<Place> examine_folder(const Place& place, bool is_root, Survey& found) {
  const auto& [folder, role] = place;
  if (std::error_code unreadable; fs::exists(folder / "data.mdb", unreadable)) {
    found.sources.push_back({ImageFormat::lmdb, folder, role});
    return {};
  }
  const Role inherited = is_root ? Role::unknown : role;
  std::vector<Place> inner;
  int64_t files = 0;
  for (const auto& entry : list_folder(folder)) {
    if (is_folder(entry)) {
      inner.push_back({entry, role_or(entry, inherited)});
    } else if (++files <= kMaxFilesPerFolder) {
      examine_file(entry, inherited, false, found);
    }
  }
  bool has_splits = false;
  for (Place& other : inner) {
    if (role_of(name_of(other.folder)) == Role::unknown) continue;
    if (is_class_like_its_neighbours(other, inner)) {
      other.role = inherited;
    } else if (!class_folders(other.folder, false).empty() ||
               class_folders(other.folder, true).size() > 1) {
      has_splits = true;
    }
  }
  if (has_splits) return inner;
  // Within a split, the classes may keep their pictures at any depth.
  const bool is_split = role != Role::unknown && (!is_root || family_of(name_of(folder)).empty());
  const bool nested = is_split && class_folders(folder, true).size() > 1;
  const size_t classes = class_folders(folder, nested).size();
  const bool doubtful = classes == 1 && role == Role::unknown;
  if (classes > 0 && (!doubtful || is_root))
    found.sources.push_back({ImageFormat::folder, folder, role, doubtful, classes == 1});
  return classes == 0 || doubtful ? inner : std::vector<Place>();
}

// A test split with one folder may be test/images, beside a train/images that has the classes.
bool ends_the_search(const ImageSource& source) {
  return !source.doubtful && !(source.narrow && source.role < Role::train);
}

// Goes down level by level, and stops at the first one with data.
Survey search(const fs::path& root) {
  Survey found;
  std::vector<Place> level = {{root, role_or(root, Role::unknown)}};
  for (int depth = 0; depth <= kMaxDepth && std::ssize(level) <= kMaxFolders; ++depth) {
    std::vector<Place> deeper;
    for (const Place& place : level) {
      const std::vector<Place> inner = examine_folder(place, depth == 0, found);
      deeper.insert(deeper.end(), inner.begin(), inner.end());
    }
    if (std::ranges::any_of(found.sources, ends_the_search)) break;
    level = std::move(deeper);
  }
  return found;
}

// Classes that keep their pictures in further folders, without a split around them. search() finds
// nothing in ant/1/ and bee/2/, and two data sets in ant/{1,2}/ and bee/{3,4}/. Both are the
// classes ant and bee. But one/{ant,bee}/ and two/{ant,bee}/ really are two data sets.
void take_nested_classes(fs::path root, Survey& found) {
  std::set<std::string> first_classes;
  for (const ImageSource& source : found.sources) {
    if (source.format == ImageFormat::csv && !source.narrow) return;
    if (source.doubtful) continue;
    if (source.format != ImageFormat::folder || source.role != Role::unknown) return;
    const std::vector<fs::path> classes = class_folders(source.path, false);
    first_classes.insert(classes.empty() ? "" : name_of(classes[0]));
  }
  if (first_classes.size() == 1) return;
  std::vector<fs::path> classes = class_folders(root, true);
  for (int depth = 0; classes.size() == 1 && depth < kMaxDepth; ++depth)
    classes = class_folders(root = classes[0], true);
  const auto is_class = [](const fs::path& path) {
    return role_of(name_of(path)) == Role::unknown;
  };
  if (classes.size() > 1 && std::ranges::any_of(classes, is_class))
    found.sources = {{ImageFormat::folder, root}};
}

// To the source that the user named, adds what lies beside it under a matching name.
void add_siblings(const fs::path& path, Survey& found) {
  const bool is_labels = found.sources.empty();
  const ImageSource named = is_labels ? found.idx_labels[0] : found.sources[0];
  if (named.format != ImageFormat::idx && named.role != Role::train) return;
  std::error_code unreadable;
  for (fs::directory_iterator it(folder_of(path), unreadable), end; !unreadable && it != end;
       it.increment(unreadable)) {
    const std::string name = name_of(it->path());
    const Role role = role_or(*it, Role::unknown);
    if (name == name_of(path) || name.starts_with('.') ||
        family_of({named.format, *it}) != family_of(named)) {
      continue;
    }
    if (role != named.role && (named.role != Role::train || role == Role::unknown)) continue;
    Survey beside;
    if (!is_folder(*it)) {
      examine_file(*it, Role::unknown, false, beside);
    } else if (role != named.role) {
      examine_folder({*it, role}, false, beside);
    }
    for (const ImageSource& source : beside.sources) {
      if (source.format == named.format && (role != named.role || is_labels))
        found.sources.push_back(source);
    }
    if (named.format != ImageFormat::idx) continue;
    std::ranges::move(beside.idx_labels, std::back_inserter(found.idx_labels));
    std::ranges::move(beside.damage, std::back_inserter(found.damage));
  }
}

}  // namespace

std::string name_of(const fs::path& path) {
  const fs::path normal = fs::absolute(path).lexically_normal();
  return (normal.has_filename() ? normal : normal.parent_path()).filename().string();
}

fs::path folder_of(const fs::path& path) { return (path / "..").lexically_normal(); }

std::string family_of(const ImageSource& source) {
  return source.format == ImageFormat::cifar ? "cifar" : family_of(name_of(source.path));
}

Survey survey_images(const fs::path& path) {
  Survey found;
  if (fs::is_directory(path)) {
    found = search(path);
    take_nested_classes(path, found);
    if (found.sources.size() == 1 && found.sources[0].path == path) add_siblings(path, found);
  } else {
    examine_file(path, Role::unknown, true, found);
    if (found.damage.empty()) add_siblings(path, found);
  }
  return found;
}

void pass_over_the_rest(const fs::path& folder, const std::vector<fs::path>& used,
                        PassedOver& passed_over) {
  int64_t files = 0;
  for (const auto& entry : list_folder(folder)) {
    const auto is_below = [&](const fs::path& path) {
      return path.native().starts_with(entry.path().native() + "/");
    };
    if (std::ranges::count(used, entry.path()) > 0) continue;
    if (std::ranges::any_of(used, is_below)) {
      pass_over_the_rest(entry, used, passed_over);
    } else if (is_folder(entry)) {
      const bool unlabelled = has_pictures(entry, false);
      passed_over.add(entry, unlabelled ? "pictures without class folders, and so without labels"
                                        : "a folder that is no part of the data set");
    } else if (++files > kMaxFilesPerFolder) {
      passed_over.add(entry, "not looked at, in a folder with so many files");
    } else {
      const std::string why = why_no_picture(entry);
      const bool twin = is_named_as_packed(entry) &&
                        std::ranges::count(used, fs::path(entry).replace_extension()) > 0;
      passed_over.add(entry, twin          ? "the gzipped copy of a file that is read"
                             : why.empty() ? "pictures outside any class folder"
                                           : why);
    }
  }
}

}  // namespace weft
