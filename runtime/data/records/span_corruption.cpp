#include "runtime/data/records/span_corruption.h"

#include <algorithm>
#include <array>

#include "layouts/messages.h"
#include "runtime/data/permutation.h"
#include "runtime/data/records/record_encoder.h"
#include "runtime/data/records/text_to_text_row.h"
#include "runtime/data/row_lengths.h"
#include "runtime/data/tokenizers/tokenizer.h"

namespace weft {
namespace {

// Of a text, 15% of the tokens are hidden, in spans of 3 on average.
struct SpanCounts {
  explicit SpanCounts(int64_t tokens)
      : all(tokens), hidden(masked_among(all)), spans(std::max<int64_t>((hidden + 1) / 3, 1)) {}

  int64_t in_source() const { return all - hidden + spans + 1; }
  int64_t in_target() const { return hidden + spans + 1; }

  int64_t all, hidden, spans;
};

SpanCounts longest_text_for(const TextToTextRow& row) {
  const auto fits = [&](int64_t tokens) {
    const SpanCounts counts(tokens);
    return counts.in_source() <= row.source_limit && counts.in_target() <= row.target_limit;
  };
  int64_t tokens = 2;
  if (!fits(tokens)) refuse("hiding a span of a text needs a context of at least 3");
  while (fits(tokens + 1)) ++tokens;
  return SpanCounts(tokens);
}

// The lengths of `parts` runs that add up to `total`. None is empty, and all ways are as likely.
std::vector<int64_t> random_runs(uint64_t key, int64_t total, int64_t parts) {
  std::vector<int64_t> lengths = {1};
  for (int64_t i = 1; i < total; ++i) {
    const int64_t cuts_left = parts - std::ssize(lengths);
    if (kernels::random_bits(key, i) % (total - i) < cuts_left) lengths.push_back(0);
    ++lengths.back();
  }
  return lengths;
}

class CorruptedSpans final : public Dataset {
 public:
  CorruptedSpans(const DataRequest& request,
                 const std::function<std::unique_ptr<Dataset>(const DataRequest&)>& open)
      : row_(request.sizes), counts_(longest_text_for(row_)), seed_(request.seed) {
    DataRequest longer = request;
    std::map<std::string, double> sizes = request.sizes.values();
    sizes["context"] = static_cast<double>(counts_.all);
    longer.sizes = Sizes(sizes);
    text_ = open(longer);
    choose_tokens(request);
    info_ = text_->info();
    TextToTextRow::describe(counts_.in_source(), counts_.in_target(), info_);
    info_.notes.push_back(fmt::format(
        "Of each {} tokens, {} are hidden in {} spans, whose sentinels count down from token {}.",
        counts_.all, counts_.hidden, counts_.spans, first_sentinel_));
  }

  DataInfo info() const override { return info_; }

  void read(Split split, int64_t index, int64_t epoch, const Example& example) const override {
    std::vector<int32_t> text(counts_.all);
    const Fields fields = {{"tokens", {{"position", counts_.all}}, DType::i32}};
    text_->read(split, index, epoch,
                Example(fields, std::array{reinterpret_cast<std::byte*>(text.data())}));
    // Every test pass hides the same spans.
    const uint64_t key = key_for(seed_, SeedUse::masks, split == Split::train ? epoch : -1);
    const std::vector<int64_t> kept = random_runs(kernels::random_bits(key, 2 * index),
                                                  counts_.all - counts_.hidden, counts_.spans);
    const std::vector<int64_t> hidden =
        random_runs(kernels::random_bits(key, 2 * index + 1), counts_.hidden, counts_.spans);
    std::vector<int32_t> source, target;
    auto next = text.begin();
    const auto move = [&](int64_t count, std::vector<int32_t>& to) {
      to.insert(to.end(), next, next + count);
      next += count;
    };
    for (int32_t span = 0; span < counts_.spans; ++span) {
      move(kept[span], source);
      source.push_back(first_sentinel_ - span);
      target.push_back(first_sentinel_ - span);
      move(hidden[span], target);
    }
    source.push_back(end_);
    target.push_back(end_);
    row_.write(source, target, example);
  }

 private:
  // Without T5's own sentinels, the last tokens of the vocabulary serve.
  void choose_tokens(const DataRequest& request) {
    const auto vocabulary = static_cast<int32_t>(request.sizes.count("vocab"));
    const std::optional<Tokenizer> tokenizer = tokenizer_for(request.tokenizer, vocabulary);
    first_sentinel_ =
        (tokenizer ? tokenizer->id_of("<extra_id_0>") : std::nullopt).value_or(vocabulary - 1);
    if (counts_.spans > first_sentinel_) {
      refuse("a context of {} hides {} spans, for which the vocabulary has too few sentinels",
             row_.source_limit, counts_.spans);
    }
    const std::optional<int32_t> end = end_token_of(request, vocabulary == kByteVocabulary);
    if (!end) {
      refuse(
          "a source and a target end with EOS, but the model names none. Give --tokenizer the "
          "tokenizer of {}",
          request.path);
    }
    end_ = *end;
  }

  TextToTextRow row_;
  SpanCounts counts_;
  uint64_t seed_;
  std::unique_ptr<Dataset> text_;
  DataInfo info_;
  int32_t first_sentinel_ = 0;
  int32_t end_ = 0;
};

}  // namespace

std::unique_ptr<Dataset> with_corrupted_spans(
    const DataRequest& request,
    const std::function<std::unique_ptr<Dataset>(const DataRequest&)>& open) {
  return std::make_unique<CorruptedSpans>(request, open);
}

}  // namespace weft
