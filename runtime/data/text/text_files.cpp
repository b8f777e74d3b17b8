#include "runtime/data/text/text_files.h"

#include <algorithm>

#include "layouts/messages.h"
#include "runtime/data/folders.h"
#include "runtime/data/text/candidate.h"
#include "runtime/data/text/text_folder.h"
#include "runtime/files/files.h"

namespace weft {
namespace {

namespace fs = std::filesystem;

TextFiles named_file(const fs::path& path, const TextSearch& search) {
  Candidate file = examine(path, search);
  if (file.format == Format::megatron_index)
    file = examine(fs::path(path).replace_extension(".bin"), search);
  if (!file.unusable.empty()) refuse_file(file, search);
  const std::string name = file.path.filename().string();
  if (holds_tokens(file.format)) file.role = role_of(name);
  TextFiles files{{{file.role, {file}}}};
  if (file.role != Role::train) return files;
  for (const auto& entry : list_folder(file.path.parent_path() / ".")) {
    const std::string other = entry.path().filename().string();
    if (role_of(other) >= Role::train || family_of(other) != family_of(name) ||
        extension_of(other) != extension_of(name) || is_folder(entry)) {
      continue;
    }
    Candidate test = examine(entry.path().lexically_normal(), search);
    if (!test.unusable.empty()) refuse_file(test, search);
    files.by_role[test.role = role_of(other)].push_back(test);
  }
  return files;
}

// The .bin files at the top, or else the .txt files, each with the role in its name.
TextFiles files_as_in_0_1(const fs::path& folder) {
  TextFiles files;
  for (const char* extension : {".bin", ".txt"}) {
    for (const auto& entry : list_folder(folder)) {
      const std::string name = lower_case(entry.path().filename().native());
      if (extension_of(name) != extension || name.starts_with("readme") ||
          name.starts_with("license") || is_folder(entry))
        continue;
      Candidate file = examine(entry, {});
      if (!file.unusable.empty()) refuse_file(file, {});
      files.by_role[file.role = role_of(name)].push_back(file);
    }
    if (!files.by_role.empty()) return files;
  }
  refuse("{} holds no text", folder.string());
}

}  // namespace

TextFiles find_text_files(const fs::path& path, const TextSearch& search) {
  if (!fs::is_directory(path)) return named_file(path, search);
  return search.as_in_0_1 ? files_as_in_0_1(path) : choose_in_folder(path, search);
}

SplitFiles split_files(TextFiles files, const fs::path& root, bool needs_train) {
  auto& by_role = files.by_role;
  std::vector<TextFile> train =
      by_role[by_role.contains(Role::train) ? Role::train : Role::unknown];
  const bool validates = by_role.contains(Role::validation);
  std::vector<TextFile> test = by_role[validates ? Role::validation : Role::test];
  for (const TextFile& file : by_role[Role::test]) {
    if (validates) files.passed_over.add(file.path, "testing uses the validation split");
  }
  if (needs_train && train.empty()) {
    if (fs::is_directory(root)) refuse("{} has a test split, but no training split", root.string());
    std::swap(train, test);
  }
  if (!needs_train && !test.empty()) train.clear();

  Names notes;
  if (!train.empty())
    notes.push_back(split_note(test.empty() ? "data" : "training split", paths_of(train), root));
  if (!test.empty()) notes.push_back(split_note("test split", paths_of(test), root));
  for (std::string& note : files.passed_over.notes(root)) notes.push_back(std::move(note));
  return {std::move(train), std::move(test), std::move(notes)};
}

std::vector<fs::path> paths_of(const std::vector<TextFile>& files) {
  std::vector<fs::path> paths(files.size());
  std::ranges::transform(files, paths.begin(), &TextFile::path);
  return paths;
}

Names notes_on_texts(const std::vector<TextFile>& files, const fs::path& root) {
  std::vector<fs::path> with_returns, titles;
  for (const TextFile& file : files) {
    if (file.format == Format::text && file.has_carriage_returns) with_returns.push_back(file.path);
    if (file.is_title) titles.push_back(file.path);
  }
  Names notes;
  if (!with_returns.empty()) {
    notes.push_back(
        fmt::format("The line ends of {} are CRLF or CR. They are kept, and give other tokens than "
                    "LF does; dos2unix converts them.",
                    list_paths(with_returns, root)));
  }
  if (!titles.empty()) {
    notes.push_back(fmt::format(
        "Taken as titles, and not as splits: {}. For splits, use the folders train/ and test/.",
        list_paths(titles, root)));
  }
  return notes;
}

}  // namespace weft
