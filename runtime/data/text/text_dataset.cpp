// The data sets for language models, which are cut from a stream of tokens.
#include <algorithm>

#include "layouts/box.h"
#include "layouts/messages.h"
#include "runtime/data/field_places.h"
#include "runtime/data/folders.h"
#include "runtime/data/permutation.h"
#include "runtime/data/row_lengths.h"
#include "runtime/data/text/token_stream.h"

namespace weft {
namespace {

constexpr const char* kTrainingTokens = "training_tokens";

std::string name_of_format(Format format, bool has_tokenizer) {
  switch (format) {
    case Format::llm_c: return "llm.c tokens";
    case Format::megatron: return "Megatron tokens";
    case Format::npy: return "NumPy tokens";
    case Format::raw_tokens: return "nanoGPT tokens";
    default: return has_tokenizer ? "text" : "text as bytes";
  }
}

void list_places(std::span<const float> weights, std::span<int32_t> places) {
  auto next = places.begin();
  for (int32_t i = 0; i < std::ssize(weights); ++i) {
    if (weights[i] != 0) *next++ = i;
  }
  std::fill(next, places.end(), -1);
}

class TextData final : public Dataset {
 public:
  TextData(const DataRequest& request, bool masked, bool as_in_0_1)
      : path_(locate_data(request.path)),
        seed_(request.seed),
        masked_(masked),
        vocabulary_(request.sizes.count("vocab")),
        context_(request.sizes.count("context")),
        stream_(vocabulary_, request.token_type, as_in_0_1) {
    const auto [train, test] = choose_splits(request, as_in_0_1);
    const Format format = (train.empty() ? test : train)[0].format;
    std::optional<Tokenizer> tokenizer;
    if ((format == Format::text || masked) && !(as_in_0_1 && vocabulary_ == kByteVocabulary))
      tokenizer = choose_tokenizer(request, format);
    set_framing(request, tokenizer);

    const int64_t first_part = stream_.append(train, tokenizer);
    const int64_t all = stream_.append(test, tokenizer);
    train_ = {0, test.empty() ? all * 9 / 10 : first_part};
    test_ = {train_.end, all};
    info_.format = name_of_format(format, tokenizer.has_value());
    info_.train_examples = examples_in(train_);
    info_.test_examples = examples_in(test_);
    info_.fingerprint = stream_.fingerprint();
    info_.pads_with_zeros = true;
    const Shape row = {{"position", context_}};
    info_.fields = {{"tokens", row, DType::i32}, {"labels", row, DType::i32}};
    if (masked) {
      info_.fields.push_back({"weights", row});
      info_.fields.push_back({"places", {{"masked", masked_among(context_)}}, DType::i32});
    }
    check_sizes(request);
    info_.saved[kTrainingTokens] = std::to_string(train_.end);
    const auto is_renamed = [](const TextFile& file) {
      return file.role != role_of(lower_case(file.path.filename().native()));
    };
    splits_otherwise_in_0_1_ =
        !as_in_0_1 && std::filesystem::is_directory(path_) &&
        (std::ranges::any_of(train, is_renamed) || std::ranges::any_of(test, is_renamed));
    reads_otherwise_in_0_1_ = splits_otherwise_in_0_1_ || stream_.dropped_a_mark() ||
                              (tokenizer && vocabulary_ == kByteVocabulary);
    if (as_in_0_1) note("The text is read as by version 0.1, with which this run began.");
  }

  bool reads_otherwise_in_0_1() const { return reads_otherwise_in_0_1_; }
  // The fingerprint covers the tokens, but not where the test split starts.
  bool is(const DataInfo& former) const {
    const auto split = former.saved.find(kTrainingTokens);
    return info_.fingerprint == former.fingerprint &&
           (split == former.saved.end() ? !splits_otherwise_in_0_1_
                                        : split->second == info_.saved.at(kTrainingTokens));
  }
  DataInfo info() const override { return info_; }

  void read(Split split, int64_t index, int64_t epoch, const Example& example) const override {
    std::vector<int32_t> spare_tokens, spare_labels;
    const std::span<int32_t> tokens = place_of(example, "tokens", context_, spare_tokens);
    const std::span<int32_t> labels = place_of(example, "labels", context_, spare_labels);
    const int64_t first = (split == Split::train ? train_ : test_).begin + index * body_;
    if (!masked_) {
      std::vector<int32_t> both(context_ + 1);
      stream_.read(first, both);
      std::copy_n(both.begin(), context_, tokens.begin());
      std::copy_n(both.begin() + 1, context_, labels.begin());
      return;
    }
    const int64_t offset = (context_ - body_) / 2;
    stream_.read(first, tokens.subspan(offset, body_));
    if (offset > 0) tokens.front() = cls_, tokens.back() = sep_;
    std::ranges::copy(tokens, labels.begin());
    // Every test pass sees the same masks.
    const uint64_t key = key_for(seed_, SeedUse::masks, split == Split::train ? epoch : -1);
    std::vector<float> spare_weights;
    const std::span<float> weights = place_of(example, "weights", context_, spare_weights);
    mask(kernels::random_bits(key, index), tokens.subspan(offset, body_),
         weights.subspan(offset, body_));
    if (example.has("places")) list_places(weights, example.integers("places"));
  }

 private:
  void note(std::string text) { info_.notes.push_back(std::move(text)); }

  // The files to train on and those to test on. Without the latter, the former are cut in two.
  std::pair<std::vector<TextFile>, std::vector<TextFile>> choose_splits(const DataRequest& request,
                                                                        bool as_in_0_1) {
    auto [train, test, notes] = split_files(
        find_text_files(path_,
                        {.has_token_type = !request.token_type.empty(), .as_in_0_1 = as_in_0_1}),
        path_, request.needs_train);
    if (test.empty()) notes[0] += " Its last tenth is the test split.";
    for (const Names& more : {notes, notes_on_texts(train, path_), notes_on_texts(test, path_)})
      info_.notes.insert(info_.notes.end(), more.begin(), more.end());
    return {std::move(train), std::move(test)};
  }

  std::optional<Tokenizer> choose_tokenizer(const DataRequest& request, Format format) {
    std::optional<Tokenizer> tokenizer = tokenizer_for(request.tokenizer, vocabulary_);
    if (tokenizer || format != Format::text) return tokenizer;
    if (vocabulary_ != kByteVocabulary) {
      refuse(
          "{} is plain text, and a vocabulary of {} needs a tokenizer. Give --tokenizer or --init "
          "a folder with tokenizer.json, or read the text as bytes with --set vocab=256",
          request.path, vocabulary_);
    }
    if (!request.tokenizer.empty())
      note(fmt::format("{} does not fit a vocabulary of 256, so the text is read as bytes.",
                       request.tokenizer));
    return std::nullopt;
  }

  void set_framing(const DataRequest& request, const std::optional<Tokenizer>& tokenizer) {
    body_ = context_;
    if (masked_ && tokenizer) {
      const SpecialTokens& special = tokenizer->special();
      if (!special.mask)
        refuse("{} has no [MASK] token, which masked training needs", request.tokenizer);
      mask_ = *special.mask;
      if (special.cls && special.sep) cls_ = *special.cls, sep_ = *special.sep, body_ -= 2;
      if (std::max({mask_, cls_, sep_}) >= vocabulary_) {
        refuse("the special tokens of {} are outside the model's vocabulary of {}",
               request.tokenizer, vocabulary_);
      }
    }
    if (body_ < 1) refuse("a context of {} leaves no room for text", context_);
  }

  int64_t examples_in(Range tokens) const {
    return std::max<int64_t>(tokens.size() - (masked_ ? 0 : 1), 0) / body_;
  }

  void check_sizes(const DataRequest& request) {
    const auto describe = [&](const char* split, Range tokens) {
      return fmt::format("{} is too short: its {} split has {} tokens, and one example takes {}.",
                         request.path, split, format_count(tokens.size()),
                         format_count(body_ + (masked_ ? 0 : 1)));
    };
    if (request.needs_train ? info_.train_examples == 0 : info_.test_examples == 0) {
      refuse("{} Use more text, or a smaller --set context=N",
             request.needs_train ? describe("training", train_) : describe("test", test_));
    }
    if (info_.test_examples == 0) note(describe("test", test_) + " Nothing is tested.");
  }

  // 15% of the positions are chosen. Of those 80% become the mask, 10% a random token, and 10%
  // stay.
  void mask(uint64_t key, std::span<int32_t> tokens, std::span<float> weights) const {
    int64_t wanted = masked_among(body_);
    for (int64_t i = 0; i < body_; ++i) {
      if (kernels::random_bits(key, 2 * i) % (body_ - i) >= wanted) continue;
      --wanted;
      weights[i] = 1;
      const uint64_t bits = kernels::random_bits(key, 2 * i + 1);
      if (bits % 10 < 8) tokens[i] = mask_;
      if (bits % 10 == 8) tokens[i] = static_cast<int32_t>(bits / 10 % vocabulary_);
    }
  }

  std::filesystem::path path_;
  uint64_t seed_;
  bool masked_;
  int64_t vocabulary_;
  int64_t context_;
  TokenStream stream_;
  DataInfo info_;
  int64_t body_ = 0;  // The tokens that an example takes from the stream, without [CLS] and [SEP].
  int32_t mask_ = 0;
  int32_t cls_ = 0;
  int32_t sep_ = 0;
  Range train_;
  Range test_;
  bool splits_otherwise_in_0_1_ = false;
  bool reads_otherwise_in_0_1_ = false;
};

// Version 0.1 kept a text's byte-order mark, chose a folder's files otherwise, and ignored the
// tokenizer of a vocabulary of 256. A run that it began is resumed and tested on the tokens that it
// had. Null for any other run.
std::unique_ptr<TextData> as_the_run_began(const DataRequest& request, bool masked) try {
  if (request.former.fingerprint == 0 || (request.needs_train && !request.resumes)) return nullptr;
  auto data = std::make_unique<TextData>(request, masked, true);
  return data->is(request.former) ? std::move(data) : nullptr;
} catch (const InputError&) {
  return nullptr;
}

std::unique_ptr<Dataset> open_text_data(const DataRequest& request, bool masked) {
  std::unique_ptr<TextData> data;
  try {
    data = std::make_unique<TextData>(request, masked, false);
  } catch (const InputError&) {
    // The tokenizer that was ignored may be gone, or of another kind.
    if (request.sizes.count("vocab") == kByteVocabulary) data = as_the_run_began(request, masked);
    if (!data) throw;
  }
  if (data->is(request.former)) return data;
  if (request.resumes || data->reads_otherwise_in_0_1()) {
    if (auto older = as_the_run_began(request, masked)) return older;
  }
  if (request.resumes && data->info().fingerprint == request.former.fingerprint) {
    refuse(
        "cannot resume: the files of {} are in other splits than when the run began. Give them "
        "their former names, or start another run with --init",
        request.path);
  }
  return data;
}

}  // namespace

std::unique_ptr<Dataset> open_text(const DataRequest& request) {
  return open_text_data(request, false);
}

std::unique_ptr<Dataset> open_masked_text(const DataRequest& request) {
  return open_text_data(request, true);
}

}  // namespace weft
