// Sources with their targets, for an encoder-decoder.
#include <algorithm>

#include "layouts/messages.h"
#include "runtime/data/records/record_selection.h"
#include "runtime/data/records/text_to_text_row.h"

namespace weft {
namespace {

class PairData final : public Dataset {
 public:
  PairData(TokenizedSplits splits, RecordEncoder encoder, const DataRequest& request)
      : records_(select_records(splits, request)),
        info_(std::move(splits.info)),
        encoder_(std::move(encoder)),
        row_(request.sizes) {
    info_.train_examples = records_.train.size();
    info_.test_examples = records_.test.size();
    const int64_t specials = std::ssize(framed({}, std::min(row_.source_limit, row_.target_limit)));
    int64_t source = 1, target = 1, cut = 0;
    for (const RecordSelection* records : {&records_.train, &records_.test}) {
      for (int64_t i = 0; i < records->size(); ++i) {
        const int64_t in_source = (*records)[i].in_first_text() + specials;
        const int64_t in_target = (*records)[i].in_second_text() + specials;
        source = std::max(source, in_source);
        target = std::max(target, in_target);
        cut += in_source > row_.source_limit || in_target > row_.target_limit ? 1 : 0;
      }
    }
    TextToTextRow::describe(source, target, info_);
    info_.notes.push_back(
        fmt::format("{} of {} records were cut to {} tokens of source and {} of target.",
                    format_count(cut), format_count(info_.train_examples + info_.test_examples),
                    format_count(row_.source_limit), format_count(row_.target_limit)));
  }

  DataInfo info() const override { return info_; }

  void read(Split split, int64_t index, int64_t /*epoch*/, const Example& example) const override {
    const TwoTexts texts = records_.of(split).texts_of(index);
    row_.write(framed(texts.first, row_.source_limit),
               framed(texts.second.value_or(std::vector<int32_t>()), row_.target_limit), example);
  }

 private:
  std::vector<int32_t> framed(const std::vector<int32_t>& text, int64_t limit) const {
    return encoder_.frame(text, std::nullopt, limit).ids;
  }

  SelectedRecords records_;
  DataInfo info_;
  RecordEncoder encoder_;
  TextToTextRow row_;
};

}  // namespace

std::unique_ptr<Dataset> make_pair_data(TokenizedSplits splits, const RecordEncoder& encoder,
                                        const DataRequest& request) {
  return std::make_unique<PairData>(std::move(splits), encoder, request);
}

}  // namespace weft
