#include "runtime/data/records/stream_positions.h"

#include "layouts/messages.h"
#include "runtime/data/records/record_encoder.h"
#include "runtime/data/records/token_row.h"
#include "runtime/data/tokenizers/tokenizer.h"

namespace weft {
namespace {

class StreamWithPositions final : public Dataset {
 public:
  StreamWithPositions(std::unique_ptr<Dataset> stream, const DataRequest& request)
      : stream_(std::move(stream)),
        info_(stream_->info()),
        context_(request.sizes.count("context")) {
    info_.fields = TokenRow::fields(context_);
    if (!request.document_masks) {
      info_.notes.emplace_back("A stream of tokens fills its rows without --pack.");
      return;
    }
    const bool reads_bytes =
        request.sizes.count("vocab") == kByteVocabulary && request.tokenizer.empty();
    end_ = end_token_of(request, reads_bytes);
    if (!end_) {
      refuse(
          "--document-masks ends the documents of {} at each EOS, but the model names none. Give "
          "--tokenizer the tokenizer of these tokens",
          request.path);
    }
    info_.notes.push_back(fmt::format("A document ends after each token {}.", *end_));
  }

  DataInfo info() const override { return info_; }

  void read(Split split, int64_t index, int64_t epoch, const Example& example) const override {
    stream_->read(split, index, epoch, example);
    const TokenRow row(example, context_);
    for (int64_t i = 1; i < context_; ++i)
      row.positions[i] = row.tokens[i - 1] == end_ ? 0 : row.positions[i - 1] + 1;
  }

 private:
  std::unique_ptr<Dataset> stream_;
  DataInfo info_;
  int64_t context_;
  std::optional<int32_t> end_;
};

}  // namespace

std::unique_ptr<Dataset> with_positions(std::unique_ptr<Dataset> stream,
                                        const DataRequest& request) {
  return std::make_unique<StreamWithPositions>(std::move(stream), request);
}

}  // namespace weft
