// Documents are joined, and cut like any stream of tokens.
#include "layouts/box.h"
#include "layouts/messages.h"
#include "runtime/data/records/record_data.h"
#include "runtime/data/records/token_row.h"

namespace weft {
namespace {

class DocumentData final : public Dataset {
 public:
  DocumentData(TokenizedSplits splits, const DataRequest& request)
      : info_(std::move(splits.info)),
        context_(request.sizes.count("context")),
        masks_(request.document_masks),
        train_(whole(splits.train)),
        test_(whole(splits.test)) {
    if (!splits.test) {
      test_ = train_;
      train_.tokens.end = test_.tokens.begin = train_.tokens.end * 9 / 10;
      info_.notes.push_back(fmt::format(
          "{} has no test split, so the last tenth of its tokens is held out.", request.path));
    }
    info_.fields = TokenRow::fields(context_);
    info_.train_examples = examples_in(train_);
    info_.test_examples = examples_in(test_);
    if (request.needs_train ? info_.train_examples == 0 : info_.test_examples == 0) {
      refuse(
          "the {} split of {} has {} tokens, and one example takes {}. Use more documents, or a "
          "smaller --set context=N",
          request.needs_train ? "training" : "test", request.path,
          format_count((request.needs_train ? train_ : test_).tokens.size()),
          format_count(context_ + 1));
    }
    if (info_.test_examples == 0)
      info_.notes.emplace_back("The test split is shorter than one example, so nothing is tested.");
    if (request.pack && !masks_) {
      info_.notes.emplace_back(
          "Documents fill their rows without --pack. --document-masks hides them from each other.");
    }
  }

  DataInfo info() const override { return info_; }

  void read(Split split, int64_t index, int64_t /*epoch*/, const Example& example) const override {
    const Stream& stream = split == Split::train ? train_ : test_;
    const std::vector<MarkedToken> tokens =
        stream.stored->read(stream.tokens.begin + index * context_, context_ + 1);
    const TokenRow row(example, context_);
    for (int64_t i = 0; i < context_; ++i) {
      row.tokens[i] = tokens[i].id();
      row.labels[i] = tokens[i + 1].id();
      // A document that began in an earlier row counts from the start of this one.
      const bool starts = i == 0 || (masks_ && tokens[i].marked());
      row.positions[i] = starts ? 0 : row.positions[i - 1] + 1;
    }
  }

 private:
  struct Stream {
    std::shared_ptr<const StoredRecords> stored;
    Range tokens;
  };

  static Stream whole(const std::shared_ptr<const StoredRecords>& stored) {
    return {stored, {0, stored ? stored->tokens() : 0}};
  }

  int64_t examples_in(const Stream& stream) const {
    return std::max<int64_t>(stream.tokens.size() - 1, 0) / context_;
  }

  DataInfo info_;
  int64_t context_;
  bool masks_;
  Stream train_;
  Stream test_;
};

}  // namespace

std::unique_ptr<Dataset> make_document_data(TokenizedSplits splits, const DataRequest& request) {
  return std::make_unique<DocumentData>(std::move(splits), request);
}

}  // namespace weft
