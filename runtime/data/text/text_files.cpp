#include "runtime/data/text/text_files.h"

#include <algorithm>
#include <optional>
#include <set>

#include "layouts/messages.h"
#include "runtime/data/folders.h"
#include "runtime/data/text/text_roles.h"
#include "runtime/data/text/token_formats.h"

namespace weft {
namespace {

namespace fs = std::filesystem;

constexpr size_t kMaxTextFiles = 2'000'000;
constexpr std::string_view kTextFormats =
    "This model reads plain text, and tokens in .npy, Megatron's, llm.c's or raw .bin files.";

bool holds_tokens(Format format) {
  return format == Format::llm_c || format == Format::megatron || format == Format::npy ||
         format == Format::raw_tokens;
}

bool holds_records(Format format) { return format == Format::csv || format == Format::records; }

struct Candidate : TextFile {
  std::string unusable;  // What it is, if it is neither text nor tokens.
  std::string error;     // If it cannot even be recognized.
};

Candidate examine(const fs::path& path, const TextSearch& search) {
  Candidate file{{path, Format::unfinished}};
  try {
    const Recognized found = recognize(path);
    file.format = found.format;
    file.has_carriage_returns = found.head.find('\r') != std::string::npos;
    // The user's word counts for more than a guess at a file without a header.
    const bool guessed = found.format == Format::unknown ||
                         (extension_of(path) == ".bin" &&
                          (found.format == Format::text || found.format == Format::cifar10 ||
                           found.format == Format::cifar100));
    if (search.has_token_type && guessed) file.format = Format::raw_tokens;
    if (file.format == Format::npy) file.unusable = why_no_tokens(found.head, path.string());
    if (file.format != Format::text && (search.only_texts || !holds_tokens(file.format)))
      file.unusable = describe(found);
  } catch (const InputError& error) {
    file = {{path, Format::unfinished}, "damaged, or a broken link", error.what()};
  }
  return file;
}

[[noreturn]] void refuse_file(const Candidate& file, const TextSearch& search) {
  if (!file.error.empty()) throw InputError(file.error);
  std::string_view advice = search.only_texts ? "Only plain text can be tokenized." : kTextFormats;
  if (holds_records(file.format)) {
    advice = "These cannot be read: write their text to .txt files, or their tokens to .npy.";
  } else if (file.format == Format::unknown && !search.only_texts) {
    advice = "If it is raw tokens, give --token-type. If it is text, save it as UTF-8.";
  }
  refuse("{} is {}. {}", file.path.string(), file.unusable, advice);
}

// Such as README.txt, or a tokenizer's merges.txt.
bool is_paperwork(const fs::path& path) {
  const std::string name = path.filename().string();
  const std::string stem = lower_case(name.substr(0, name.find('.')));
  return name.starts_with("README") || name.starts_with("LICENSE") || stem == "readme" ||
         stem == "license" || stem == "licence" || stem == "merges" || stem == "vocab";
}

class TextFolder {
 public:
  TextFolder(const fs::path& root, const TextSearch& search) : root_(root), search_(search) {
    std::vector<fs::path> folders;
    for (const auto& entry : list_folder(root))
      is_folder(entry) ? folders.push_back(entry) : add(entry);
    // Folders beside the data are more often runs and models than more data.
    const auto is_data = [](const Candidate& file) {
      return file.unusable.empty() &&
             (holds_tokens(file.format) || extension_of(file.path) == ".txt");
    };
    const auto trains = [&](const Candidate& file) {
      return is_data(file) && role_of(file.path.filename().native()) == Role::train;
    };
    const auto is_training_folder = [](const fs::path& folder) {
      return names_only_a_split(folder.filename().native()) &&
             role_of(folder.filename().native()) == Role::train;
    };
    const bool has_splits =
        std::ranges::any_of(folders, is_training_folder) && std::ranges::none_of(files_, trains);
    const bool descends = has_splits || std::ranges::none_of(files_, is_data);
    for (const fs::path& folder : folders) {
      if (has_splits ? role_of(folder.filename().native()) == Role::unknown : !descends) {
        result_.passed_over.add(folder, "a folder beside the data");
        continue;
      }
      walk_files(folder, result_.passed_over, [&](const fs::path& file) {
        add(file);
        return true;
      });
    }
  }

  TextFiles choose() {
    const std::optional<std::string> tokens = extension_of_tokens();
    std::vector<TextFile> chosen = tokens ? choose_tokens(*tokens) : choose_texts();
    if (chosen.empty()) {
      Names lines = result_.passed_over.notes(root_);
      lines.insert(lines.begin(), std::string(kTextFormats));
      refuse("{} holds no text. {}", root_.string(), join(lines, "\n  "));
    }
    assign_roles(chosen, root_);
    const bool has_train = std::ranges::count(chosen, Role::train, &TextFile::role) > 0;
    for (TextFile& file : chosen) {
      if (has_train && file.role == Role::unknown) {
        result_.passed_over.add(file.path, "named for no split, while other files are");
      } else {
        result_.by_role[file.role].push_back(std::move(file));
      }
    }
    return std::move(result_);
  }

 private:
  void add(const fs::path& path) {
    if (is_paperwork(path)) return result_.passed_over.add(path, "named like no part of a corpus");
    if (files_.size() == kMaxTextFiles)
      refuse("{} has more than the limit of {} files", root_.string(), format_count(kMaxTextFiles));
    files_.push_back(examine(path, search_));
  }

  // Of the token files to read, or nothing for the texts. Tokens come before the texts that they
  // were made from, but one stray binary file does not displace many texts.
  std::optional<std::string> extension_of_tokens() const {
    std::set<fs::path> texts;
    for (const Candidate& file : files_) {
      if (file.format == Format::text && extension_of(file.path) == ".txt")
        texts.insert(file.path.stem());
    }
    std::map<std::string, size_t> counts;
    std::set<std::string> meant;
    for (const Candidate& file : files_) {
      if (!holds_tokens(file.format) || !file.unusable.empty()) continue;
      const std::string extension = extension_of(file.path);
      if (++counts[extension] >= texts.size() || texts.contains(file.path.stem()) ||
          file.format == Format::llm_c || file.format == Format::megatron ||
          role_of(file.path.lexically_relative(root_).native()) != Role::unknown) {
        meant.insert(extension);
      }
    }
    for (const char* usual : {".bin", ".npy"}) {
      if (meant.contains(usual)) return usual;
    }
    return meant.empty() || !texts.empty() ? std::nullopt : std::optional(*meant.rbegin());
  }

  // A shard that is damaged is an error, since training without it would go unnoticed.
  std::vector<TextFile> choose_tokens(const std::string& extension) {
    std::set<fs::path> indexes;
    for (const Candidate& file : files_) {
      if (file.format == Format::megatron) indexes.insert(megatron_index_of(file.path));
    }
    std::vector<TextFile> chosen;
    for (const Candidate& file : files_) {
      const bool is_shard = extension_of(file.path) == extension;
      if (indexes.contains(file.path)) continue;
      if (file.format == Format::megatron_index)
        refuse("{} has no tokens beside it, or they are empty", file.path.string());
      if (is_shard && (file.format == Format::unfinished || file.format == Format::unknown))
        refuse_file(file, search_);
      if (is_shard && holds_tokens(file.format) && file.unusable.empty()) {
        chosen.push_back(static_cast<const TextFile&>(file));
      } else {
        result_.passed_over.add(file.path,
                                !file.unusable.empty() ? file.unusable : "beside the token files");
      }
    }
    return chosen;
  }

  // The .txt files. Failing those, any other texts, unless the folder is one of records or shards.
  std::vector<TextFile> choose_texts() {
    const auto is_txt = [](const Candidate& file) {
      return file.format == Format::text && extension_of(file.path) == ".txt";
    };
    const bool has_txt = std::ranges::any_of(files_, is_txt);
    const Candidate* records = nullptr;
    std::vector<TextFile> chosen;
    for (const Candidate& file : files_) {
      if (!has_txt && extension_of(file.path) == ".npy" && !search_.only_texts)
        refuse_file(file, search_);
      if (holds_records(file.format) &&
          (records == nullptr || extension_of(records->path) == ".json"))
        records = &file;
      if (has_txt ? is_txt(file) : file.format == Format::text) {
        chosen.push_back(static_cast<const TextFile&>(file));
      } else {
        result_.passed_over.add(
            file.path, !file.unusable.empty() ? file.unusable : "not a .txt file, as others are");
      }
    }
    // A .json among texts more often describes them.
    if (!has_txt && records != nullptr &&
        (chosen.size() < 2 || extension_of(records->path) != ".json"))
      refuse_file(*records, search_);
    return chosen;
  }

  fs::path root_;
  TextSearch search_;
  std::vector<Candidate> files_;
  TextFiles result_;
};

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

}  // namespace

TextFiles find_text_files(const fs::path& path, const TextSearch& search) {
  return fs::is_directory(path) ? TextFolder(path, search).choose() : named_file(path, search);
}

std::vector<fs::path> paths_of(const std::vector<TextFile>& files) {
  std::vector<fs::path> paths(files.size());
  std::ranges::transform(files, paths.begin(), &TextFile::path);
  return paths;
}

Names line_end_notes(const std::vector<TextFile>& files, const fs::path& root) {
  std::vector<fs::path> paths;
  for (const TextFile& file : files) {
    if (file.format == Format::text && file.has_carriage_returns) paths.push_back(file.path);
  }
  if (paths.empty()) return {};
  return {fmt::format(
      "The line ends of {} are CRLF or CR. They are kept, and give other tokens than LF does; "
      "dos2unix converts them.",
      list_paths(paths, root))};
}

}  // namespace weft
