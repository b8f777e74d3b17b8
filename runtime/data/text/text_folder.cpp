#include "runtime/data/text/text_folder.h"

#include <algorithm>
#include <optional>
#include <set>

#include "layouts/messages.h"
#include "runtime/data/folders.h"
#include "runtime/data/text/candidate.h"
#include "runtime/data/text/text_roles.h"
#include "runtime/files/files.h"

namespace weft {
namespace {

namespace fs = std::filesystem;

// Such as attention_mask.npy beside input_ids.npy.
bool is_about_tokens(const fs::path& path) {
  static const std::set<std::string> kWords = {"mask",    "masks", "labels",   "offsets",
                                               "lengths", "sizes", "position", "type"};
  return std::ranges::any_of(words_of(path.filename().native()),
                             [](const std::string& word) { return kWords.contains(word); });
}

// A stray file among texts is passed over, but not one that stands for a part of the corpus.
bool is_missing_text(const Candidate& file) {
  std::error_code broken_link;
  if (extension_of(file.path) != ".txt" || !fs::exists(file.path, broken_link)) return false;
  return !file.error.empty() || file.unusable.starts_with("a Git LFS") ||
         (file.format != Format::text && file.format != Format::empty &&
          names_only_a_split(file.path.filename().native()));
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
    sort_by_role(std::move(chosen), result_);
    return std::move(result_);
  }

 private:
  void add(const fs::path& path) {
    if (is_paperwork(path)) return result_.passed_over.add(path, "named like no part of a corpus");
    if (files_.size() == kMaxTextFiles)
      refuse("{} has more than the limit of {} files", root_.string(), format_count(kMaxTextFiles));
    Candidate& file = files_.emplace_back(examine(path, search_));
    if (file.format == Format::npy && is_about_tokens(path))
      file.unusable = "named like an array that describes tokens";
  }

  // Of the token files to read, or nothing for the texts. Tokens come before the texts that they
  // were made from, but a small stray binary file does not displace them.
  std::optional<std::string> extension_of_tokens() const {
    std::set<fs::path> texts;
    int64_t text_bytes = 0;
    for (const Candidate& file : files_) {
      if (file.format != Format::text || extension_of(file.path) != ".txt") continue;
      texts.insert(file.path.stem());
      text_bytes += file.bytes;
    }
    std::map<std::string, int64_t> token_bytes;
    std::set<std::string> meant;
    for (const Candidate& file : files_) {
      if (!holds_tokens(file.format) || !file.unusable.empty()) continue;
      const std::string extension = extension_of(file.path);
      // A token takes two bytes or more, for about four of text.
      if (4 * (token_bytes[extension] += file.bytes) >= text_bytes ||
          texts.contains(file.path.stem()) || file.format == Format::llm_c ||
          file.format == Format::megatron ||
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
      if (is_shard && file.format == Format::text) {
        refuse("{} holds text, unlike the token files beside it: \"{}\"", file.path.string(),
               printable(read_head(file.path, 100)));
      }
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
      if (is_missing_text(file) ||
          (!has_txt && extension_of(file.path) == ".npy" && !search_.only_texts))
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

}  // namespace

TextFiles choose_in_folder(const fs::path& folder, const TextSearch& search) {
  return TextFolder(folder, search).choose();
}

}  // namespace weft
