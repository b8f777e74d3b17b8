#include "runtime/data/images/sources.h"

#include <algorithm>
#include <set>

#include "layouts/messages.h"
#include "runtime/data/images/survey.h"
#include "runtime/files/files.h"
#include "runtime/files/format.h"

namespace weft {
namespace {

namespace fs = std::filesystem;

// Whether they are one file in two forms, such as gzipped and not.
bool same_part(const ImageSource& a, const ImageSource& b) {
  return a.role == b.role && family_of(name_of(a.path)) == family_of(name_of(b.path));
}

// A damaged file is forgiven where the same content is there in another form, or where the data
// is of another format.
void refuse_damage(const Survey& found) {
  for (const Survey::Damage& damage : found.damage) {
    const bool is_labels = damage.format == ImageFormat::idx &&
                           lower_case(name_of(damage.path)).find("label") != std::string::npos;
    const bool has_twin = std::ranges::any_of(is_labels ? found.idx_labels : found.sources,
                                              [&](auto& good) { return same_part(good, damage); });
    const bool matters = found.sources.empty() ||
                         (damage.role != Role::unknown && found.sources[0].format == damage.format);
    if (matters && !has_twin) throw InputError(damage.message);
  }
}

fs::path labels_for(const ImageSource& images, const Survey& found) {
  const bool only_one = std::ranges::all_of(
      found.sources, [&](const auto& other) { return family_of(other) == family_of(images); });
  const ImageSource* best = nullptr;
  int best_score = -1;
  for (const ImageSource& labels : found.idx_labels) {
    const int score = (family_of(labels) == family_of(images) ? 2 : 0) +
                      (folder_of(labels.path) == folder_of(images.path) ? 1 : 0);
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

std::optional<ImageSource> only_source(const Survey& found, Role role, const fs::path& root) {
  std::vector<ImageSource> parts;
  std::vector<fs::path> paths;
  std::set<std::pair<fs::path, std::string>> seen;  // A file may be there gzipped as well.
  std::set<fs::path> sets;
  bool differ = false;
  for (const ImageSource& source : found.sources) {
    if (source.role != role) continue;
    if (!seen.emplace(folder_of(source.path), family_of(name_of(source.path))).second) continue;
    parts.push_back(source);
    paths.push_back(source.path);
    sets.insert(source.format == ImageFormat::cifar ? folder_of(source.path) : source.path);
    differ = differ || family_of(source) != family_of(parts[0]) ||
             folder_of(source.path) != folder_of(paths[0]);
  }
  if (differ) {
    refuse("{} holds several data sets: {}. Give one of these as --data{}", root.string(),
           list_paths({sets.begin(), sets.end()}, {}),
           parts[0].format == ImageFormat::folder
               ? ", or if they are classes, move them into train/"
               : "");
  }
  if (parts.empty()) return std::nullopt;
  if (parts[0].format == ImageFormat::idx) paths.push_back(labels_for(parts[0], found));
  parts[0].files = paths;
  return parts[0];
}

}  // namespace

ImageSources find_image_sources(const fs::path& path) {
  if (name_of(path) == "data.mdb" && !fs::is_directory(path))
    return find_image_sources(folder_of(path));
  Survey found = survey_images(path);
  // A plain file comes before its gzipped form.
  const auto rank = [](const ImageSource& source) {
    return std::tuple(source.doubtful, source.format,
                      source.format != ImageFormat::cifar && is_named_as_packed(source.path),
                      source.path);
  };
  std::ranges::sort(found.sources, {}, rank);
  std::ranges::sort(found.idx_labels, {}, rank);
  refuse_damage(found);
  ImageSources result;
  if (found.sources.empty()) {
    if (!found.idx_labels.empty())
      refuse("{} has no file of images beside it", found.idx_labels[0].path.string());
    pass_over_the_rest(path, {}, result.passed_over);
    Names lines = result.passed_over.notes(path);
    lines.insert(lines.begin(), std::string(kImageFormats));
    refuse("{} holds no image data. {}", path.string(), join(lines, "\n  "));
  }

  const ImageSource best = found.sources[0];
  std::erase_if(found.sources, [&](const ImageSource& source) {
    return source.format != best.format ||
           (source.doubtful && source.format == ImageFormat::folder && !best.doubtful);
  });
  result.train = only_source(found, Role::train, path);
  if (!result.train) result.train = only_source(found, Role::unknown, path);
  std::vector<fs::path> used = result.train ? result.train->files : std::vector<fs::path>();
  for (const Role role : {Role::test, Role::validation}) {
    const std::optional<ImageSource> test = only_source(found, role, path);
    if (!test) continue;
    result.tests.push_back(*test);
    used.insert(used.end(), test->files.begin(), test->files.end());
  }
  for (const ImageSource& labels : found.idx_labels) {
    if (best.format == ImageFormat::idx && result.tests.empty() && labels.role == Role::test)
      refuse("{} has no file of images beside it", labels.path.string());
  }
  if (best.format == ImageFormat::cifar) {
    for (const char* list : {"batches.meta.txt", "fine_label_names.txt"})
      used.push_back(best.path.parent_path() / list);
  }
  if (fs::is_directory(path) && std::ranges::count(used, path) == 0)
    pass_over_the_rest(path, used, result.passed_over);
  return result;
}

}  // namespace weft
