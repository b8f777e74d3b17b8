#include "runtime/data/text/text_dataset.h"

#include <algorithm>
#include <deque>
#include <map>

#include "layouts/box.h"
#include "layouts/messages.h"
#include "runtime/data/permutation.h"
#include "runtime/data/split_names.h"
#include "runtime/data/text/token_file.h"

namespace weft {
namespace {

namespace fs = std::filesystem;

constexpr int64_t kByteVocabulary = 256;

struct TextFiles {
  std::vector<fs::path> train;  // Or all of it, if there are no test files.
  std::vector<fs::path> test;
};

// A folder's token files come before its texts, which they were probably made from.
TextFiles files_in(const fs::path& folder) {
  for (const std::string_view extension : {".bin", ".txt"}) {
    std::map<Role, std::vector<fs::path>> by_role;
    for (const auto& entry : list_folder(folder)) {
      std::string name = lower_case(entry.path().filename().string());
      if (name.ends_with(".gz")) name.resize(name.size() - 3);
      if (name.ends_with(extension) && !name.starts_with("readme") &&
          !name.starts_with("license") && !entry.is_directory()) {
        by_role[role_of(name)].push_back(entry.path());
      }
    }
    if (by_role.empty()) continue;
    return {by_role[by_role.contains(Role::train) ? Role::train : Role::unknown],
            by_role[by_role.contains(Role::validation) ? Role::validation : Role::test]};
  }
  refuse("{} holds no text: the model reads a text file, token files (.bin), or a folder of either",
         folder.string());
}

TextFiles find_text_files(const FileRequest& request) {
  const fs::path path = request.path;
  if (fs::is_directory(path)) return files_in(path);
  const std::string name = path.filename().string();
  const Role role = text_format_of(path) == TextFormat::plain ? Role::unknown : role_of(name);
  if (role < Role::train && !request.needs_train) return {{}, {path}};
  TextFiles files{{path}, {}};
  if (role != Role::train || path.extension() != ".bin") return files;
  for (const fs::path& beside : files_in(path.parent_path() / ".").test) {
    if (family_of(beside.filename().string()) == family_of(name))
      files.test.push_back(beside.lexically_normal());
  }
  return files;
}

class TextReader : public FileReader {
 public:
  explicit TextReader(const FileRequest& request)
      : seed_(request.seed), masked_(request.objective == Objective::masked_tokens) {
    TextFiles files = find_text_files(request);
    if (request.needs_train && files.train.empty())
      refuse("{} has a test split, but no training split", request.path);
    if (!request.needs_train && !files.test.empty()) files.train.clear();
    const TextFormat format = text_format_of((files.train.empty() ? files.test : files.train)[0]);
    const std::optional<Tokenizer> tokenizer = choose_tokenizer(request, format);
    info_.format = format == TextFormat::llm_c        ? "llm.c tokens"
                   : format == TextFormat::raw_tokens ? "nanoGPT tokens"
                   : tokenizer                        ? "text"
                                                      : "text as bytes";
    info_.classes = request.classes != 0          ? request.classes
                    : tokenizer                   ? tokenizer->size()
                    : format == TextFormat::plain ? kByteVocabulary
                                                  : 1 << 16;
    set_shape(request, tokenizer);

    const auto add = [&](const std::vector<fs::path>& paths) {
      for (const fs::path& path : paths) {
        const TokenFile& file = files_.emplace_back(path, tokenizer ? &*tokenizer : nullptr);
        info_.fingerprint = file.survey(info_.classes, info_.fingerprint);
        starts_.push_back(starts_.back() + file.size());
      }
      return starts_.back();
    };
    const int64_t first_part = add(files.train);
    const int64_t all = add(files.test);
    train_ = {0, files.test.empty() ? all * 9 / 10 : first_part};
    test_ = {train_.end, all};
    info_.train_examples = examples_in(train_);
    info_.test_examples = examples_in(test_);
    if (!files.test.empty() && !files.train.empty() && !fs::is_directory(request.path)) {
      info_.notes.push_back(fmt::format("The test split is {}.", files.test[0].string()));
    }
    check_sizes(request);
  }

  const FileInfo& info() const override { return info_; }

  void read(Split split, int64_t index, int64_t epoch, const FileExample& example) const override {
    const int64_t first = (split == Split::train ? train_ : test_).begin + index * body_;
    if (!masked_) {
      read_tokens(first, example.tokens);
      read_tokens(first + 1, example.labels);
      return;
    }
    const int64_t offset = (info_.context - body_) / 2;
    read_tokens(first, example.tokens.subspan(offset, body_));
    if (offset > 0) example.tokens.front() = cls_, example.tokens.back() = sep_;
    std::copy(example.tokens.begin(), example.tokens.end(), example.labels.begin());
    std::fill(example.weights.begin(), example.weights.end(), 0.0F);
    // Every test pass sees the same masks.
    const uint64_t key = key_for(seed_, SeedUse::masks, split == Split::train ? epoch : -1);
    mask(kernels::random_bits(key, index), example.tokens.subspan(offset, body_),
         example.weights.subspan(offset, body_));
  }

 private:
  static std::optional<Tokenizer> choose_tokenizer(const FileRequest& request, TextFormat format) {
    if (request.classes == kByteVocabulary) return std::nullopt;
    if (!request.tokenizer.empty()) {
      const bool needed =
          format == TextFormat::plain || request.objective == Objective::masked_tokens;
      return needed || request.classes == 0 ? std::optional(Tokenizer::load(request.tokenizer))
                                            : std::nullopt;
    }
    if (format == TextFormat::plain && request.classes != 0) {
      refuse(
          "{} is plain text, and a vocabulary of {} needs a tokenizer. Give --tokenizer or --init "
          "a folder with tokenizer.json, "
          "or read the text as bytes with --set vocab=256",
          request.path, request.classes);
    }
    return std::nullopt;
  }

  void set_shape(const FileRequest& request, const std::optional<Tokenizer>& tokenizer) {
    info_.context = body_ = request.context;
    if (masked_ && tokenizer) {
      const SpecialTokens& special = tokenizer->special();
      if (!special.mask)
        refuse("{} has no [MASK] token, which masked training needs", request.tokenizer);
      mask_ = *special.mask;
      if (special.cls && special.sep) cls_ = *special.cls, sep_ = *special.sep, body_ -= 2;
      if (std::max({mask_, cls_, sep_}) >= info_.classes) {
        refuse("the special tokens of {} are outside the model's vocabulary of {}",
               request.tokenizer, info_.classes);
      }
    }
    if (body_ < 1) refuse("a context of {} leaves no room for text", request.context);
    info_.targets_per_example = masked_ ? std::max<int64_t>((body_ * 15 + 50) / 100, 1) : body_;
  }

  int64_t examples_in(Range tokens) const {
    return std::max<int64_t>(tokens.size() - (masked_ ? 0 : 1), 0) / body_;
  }

  void check_sizes(const FileRequest& request) {
    const auto describe = [&](const char* split, Range tokens) {
      return fmt::format("{} is too short: its {} split has {} tokens, and one example takes {}.",
                         request.path, split, format_count(tokens.size()),
                         format_count(body_ + (masked_ ? 0 : 1)));
    };
    if (request.needs_train ? info_.train_examples == 0 : info_.test_examples == 0) {
      refuse("{} Use more text, or a smaller --set context=N",
             request.needs_train ? describe("training", train_) : describe("test", test_));
    }
    if (info_.test_examples == 0)
      info_.notes.push_back(describe("test", test_) + " Nothing is tested.");
  }

  void read_tokens(int64_t first, std::span<int32_t> out) const {
    size_t file = std::upper_bound(starts_.begin(), starts_.end(), first) - starts_.begin() - 1;
    for (; !out.empty(); ++file) {
      const int64_t count = std::min(std::ssize(out), starts_[file + 1] - first);
      files_[file].read(first - starts_[file], out.first(count), info_.classes);
      out = out.subspan(count);
      first += count;
    }
  }

  // Of the chosen positions 80% become the mask, 10% a random token, and 10% stay.
  void mask(uint64_t key, std::span<int32_t> tokens, std::span<float> weights) const {
    int64_t wanted = info_.targets_per_example;
    for (int64_t i = 0; i < body_; ++i) {
      if (kernels::random_bits(key, 2 * i) % (body_ - i) >= wanted) continue;
      --wanted;
      weights[i] = 1;
      const uint64_t bits = kernels::random_bits(key, 2 * i + 1);
      if (bits % 10 < 8) tokens[i] = mask_;
      if (bits % 10 == 8) tokens[i] = static_cast<int32_t>(bits / 10 % info_.classes);
    }
  }

  FileInfo info_;
  uint64_t seed_;
  bool masked_;
  int64_t body_ = 0;  // The tokens that an example takes from the stream, without [CLS] and [SEP].
  int32_t mask_ = 0;
  int32_t cls_ = 0;
  int32_t sep_ = 0;
  std::deque<TokenFile> files_;
  std::vector<int64_t> starts_ = {0};  // Of each file in the stream, and the stream's end.
  Range train_;
  Range test_;
};

}  // namespace

std::unique_ptr<FileReader> open_text_files(const FileRequest& request) {
  return std::make_unique<TextReader>(request);
}

}  // namespace weft
