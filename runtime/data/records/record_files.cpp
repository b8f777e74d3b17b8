#include "runtime/data/records/record_files.h"

#include <algorithm>
#include <set>

#include "layouts/messages.h"
#include "runtime/data/folders.h"
#include "runtime/data/text/candidate.h"
#include "runtime/data/text/text_roles.h"
#include "runtime/files/files.h"

namespace weft {
namespace {

namespace fs = std::filesystem;

constexpr int64_t kMostBytesOfNotes = 16'384;  // More text than that is a corpus.

bool has_record_reader(Format format) { return holds_records(format) && format != Format::records; }

bool is_named_like_records(const fs::path& path) {
  static const std::set<std::string> kExtensions = {".jsonl", ".ndjson", ".json",
                                                    ".csv",   ".tsv",    ".parquet"};
  return kExtensions.contains(extension_of(path));
}

bool is_named_like_a_corpus(const fs::path& path) {
  const std::string extension = extension_of(path);
  return extension == ".txt" || extension == ".bin" || extension == ".npy";
}

// What Hugging Face's libraries, and weft itself, leave beside data.
bool describes_records(const fs::path& path) {
  static const std::set<std::string> kNames = {
      "config.json",        "generation_config.json", "dataset_info.json",
      "dataset_infos.json", "dataset_dict.json",      "state.json",
      "tokenizer.json",     "tokenizer_config.json",  "special_tokens_map.json",
      "added_tokens.json",  "metrics.jsonl",          "summary.json"};
  return kNames.contains(lower_case(path.filename().native())) || is_paperwork(path);
}

[[noreturn]] void refuse_as_records(const Candidate& file) {
  if (!file.error.empty()) throw InputError(file.error);
  refuse("{} should hold records, but is {}", file.path.string(), describe(recognize(file.path)));
}

// The same for a.jsonl, a.jsonl.gz and a.parquet.
fs::path without_format(fs::path path) {
  if (is_named_as_packed(path)) path.replace_extension();
  return is_named_like_records(path) ? path.replace_extension() : path;
}

TextFiles records_of_named_file(Candidate file) {
  const std::string name = file.path.filename().string();
  if (role_of(name) == Role::train) file.role = Role::train;
  TextFiles files{{{file.role, {file}}}};
  if (file.role != Role::train) return files;
  for (const auto& entry : list_folder(file.path.parent_path() / ".")) {
    const std::string other = entry.path().filename().string();
    const bool belongs = role_of(other) < Role::train && corpus_of(other) == corpus_of(name) &&
                         extension_of(other) == extension_of(name) &&
                         is_named_as_packed(other) == is_named_as_packed(name) && !is_folder(entry);
    if (!belongs) continue;
    Candidate test = examine(entry.path().lexically_normal(), {});
    if (test.format == Format::empty) {
      files.passed_over.add(test.path, test.unusable);
    } else {
      if (!has_record_reader(test.format)) refuse_as_records(test);
      files.by_role[test.role = role_of(other)].push_back(test);
    }
  }
  return files;
}

class RecordFolder {
 public:
  RecordFolder(const fs::path& root, const TextSearch& search,
               const std::function<bool(const TextFile&)>& is_data)
      : root_(root), search_(search), is_data_(is_data) {
    std::vector<fs::path> folders;
    for (const auto& entry : list_folder(root))
      is_folder(entry) ? folders.push_back(entry) : add(entry);
    // Folders beside the data are more often runs and models than more data.
    const bool has_records = std::ranges::any_of(paths_, [&](const fs::path& path) {
      const Candidate file = is_named_like_records(path) ? examine(path, {}) : Candidate();
      return has_record_reader(file.format) && is_data(file);
    });
    const bool has_corpus = std::ranges::any_of(paths_, is_named_like_a_corpus);
    for (const fs::path& folder : folders) {
      const std::string name = lower_case(folder.filename().native());
      const bool enters =
          names_only_a_split(name) || (!has_records && (!has_corpus || name == "data"));
      if (!enters) {
        result_.passed_over.add(folder, "a folder beside the data");
        if (!has_corpus) look_for_corpus(folder);
        continue;
      }
      walk_files(folder, result_.passed_over, [&](const fs::path& file) {
        add(file);
        return true;
      });
    }
  }

  std::optional<TextFiles> choose() {
    if (is_plainly_a_corpus()) return std::nullopt;
    for (const fs::path& path : paths_) {
      Candidate file = examine(path, search_);
      (has_record_reader(file.format) ? records_ : others_).push_back(std::move(file));
    }
    if (records_.empty()) return std::nullopt;
    drop_copies();
    drop_strays();
    if (!records_come_first()) return std::nullopt;
    for (const Candidate& file : others_) {
      // Training without a damaged shard would go unnoticed.
      if (is_named_like_records(file.path) && file.format != Format::empty) refuse_as_records(file);
      result_.passed_over.add(file.path,
                              file.unusable.empty() ? "beside the records" : file.unusable);
    }
    std::vector<TextFile> chosen(records_.begin(), records_.end());
    assign_roles(chosen, root_);
    sort_by_role(std::move(chosen), result_);
    return std::move(result_);
  }

 private:
  void add(const fs::path& path) {
    if (describes_records(path))
      return result_.passed_over.add(path, "named like no part of the data");
    if (paths_.size() == kMaxTextFiles)
      refuse("{} has more than the limit of {} files", root_.string(), format_count(kMaxTextFiles));
    paths_.push_back(path);
  }

  // The records at the top may be only the index of a corpus below them.
  void look_for_corpus(const fs::path& folder) {
    constexpr size_t kEnoughToTell = 1000;
    PassedOver unreported;
    walk_files(folder, unreported, [&](const fs::path& file) {
      if (is_named_like_a_corpus(file) && !is_paperwork(file))
        below_.push_back(examine(file, search_));
      return below_.size() < kEnoughToTell;
    });
  }

  // This spares a folder of many texts or token files from being looked at twice.
  bool is_plainly_a_corpus() const {
    const auto first = std::ranges::find_if(paths_, is_named_like_a_corpus);
    return std::ranges::none_of(paths_, is_named_like_records) && first != paths_.end() &&
           examine(*first, search_).unusable.empty();
  }

  template <class Predicate>
  void drop_if(Predicate drops, std::string_view why) {
    std::vector<Candidate> kept;
    for (Candidate& file : records_)
      drops(file) ? result_.passed_over.add(file.path, why) : kept.push_back(std::move(file));
    records_ = std::move(kept);
  }

  // Of one file in several formats, JSON is read first and CSV last, which has no types.
  void drop_copies() {
    const auto rank = [](const Candidate* file) {
      return file->format == Format::json_records ? 0 : file->format == Format::parquet ? 1 : 2;
    };
    std::map<fs::path, std::vector<const Candidate*>> forms;
    for (const Candidate& file : records_) forms[without_format(file.path)].push_back(&file);
    std::set<fs::path> read;
    for (const auto& entry : forms) read.insert(std::ranges::min(entry.second, {}, rank)->path);
    drop_if([&](const Candidate& file) { return !read.contains(file.path); },
            "another form of a file that is read");
  }

  // Files with the extension that most of the bytes have are all records, or else errors.
  void drop_strays() {
    std::map<std::string, int64_t> bytes;
    for (const Candidate& file : records_) bytes[extension_of(file.path)] += file.bytes;
    const std::string usual =
        std::ranges::max_element(bytes, {}, [](const auto& entry) { return entry.second; })->first;
    drop_if(
        [&](const Candidate& file) {
          return extension_of(file.path) != usual && is_named_for(file, Role::unknown) &&
                 !is_data_(file);
        },
        "without the fields of the other records");
  }

  bool is_named_for(const Candidate& file, Role role) const {
    return role_of(file.path.lexically_relative(root_).native()) == role;
  }

  // Tokens come before the records that they were made from. Texts do too, unless they are mere
  // notes beside records that are four times their size, or alone are named for training.
  bool records_come_first() const {
    int64_t text_bytes = 0;
    bool texts_train = false;
    const auto is_text = [](const Candidate& file) { return file.format == Format::text; };
    const auto is_json = [](const Candidate& file) { return extension_of(file.path) == ".json"; };
    // Texts not named .txt are more often scripts and notes, unless a .json seems to describe them.
    const bool takes_any_text =
        std::ranges::count_if(others_, is_text) > 1 && std::ranges::all_of(records_, is_json);
    for (const std::vector<Candidate>* files : {&others_, &below_}) {
      for (const Candidate& file : *files) {
        if (!file.unusable.empty()) continue;
        if (holds_tokens(file.format)) return false;
        if (!takes_any_text && extension_of(file.path) != ".txt") continue;
        text_bytes += file.bytes;
        texts_train = texts_train || is_named_for(file, Role::train);
      }
    }
    if (text_bytes == 0) return true;
    if (text_bytes > kMostBytesOfNotes) return false;
    int64_t record_bytes = 0;
    for (const Candidate& file : records_) record_bytes += file.bytes;
    const bool records_train = std::ranges::any_of(
        records_, [&](const Candidate& file) { return is_named_for(file, Role::train); });
    return !texts_train && (records_train || record_bytes >= 4 * text_bytes) &&
           is_data_(std::ranges::max(records_, {}, &Candidate::bytes));
  }

  fs::path root_;
  TextSearch search_;
  const std::function<bool(const TextFile&)>& is_data_;
  std::vector<fs::path> paths_;
  std::vector<Candidate> records_;
  std::vector<Candidate> others_;
  std::vector<Candidate> below_;  // Texts and tokens in the folders that are passed over.
  TextFiles result_;
};

}  // namespace

std::optional<TextFiles> find_record_files(const fs::path& path, const TextSearch& search,
                                           const std::function<bool(const TextFile&)>& is_data) {
  if (fs::is_directory(path)) return RecordFolder(path, search, is_data).choose();
  const Candidate file = examine(path, search);
  return has_record_reader(file.format) ? std::optional(records_of_named_file(file)) : std::nullopt;
}

}  // namespace weft
