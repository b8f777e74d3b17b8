// Completions and chats. Each is cut to context + 1 tokens, and only its answers are targets.
#include <algorithm>

#include "layouts/messages.h"
#include "runtime/data/records/packing.h"
#include "runtime/data/records/record_selection.h"
#include "runtime/data/records/token_row.h"

namespace weft {
namespace {

constexpr int32_t kNoTarget = -1;

class DialogueRows {
 public:
  DialogueRows(RecordSelection selection, int64_t context, bool packs)
      : selection_(std::move(selection)), context_(context) {
    for (int64_t i = 0; i < records(); ++i) {
      const RecordSpan& span = selection_[i];
      cut_ += span.length > context + 1 ? 1 : 0;
      idle_ += has_target(span) ? 0 : 1;
      filled_ += has_target(span) || !packs ? inputs_of(span) : 0;
    }
    if (!packs) return;
    const auto length_of = [&](int64_t i) {
      return has_target(selection_[i]) ? inputs_of(selection_[i]) : 0;
    };
    packing_.emplace(records(), length_of, context);
  }

  int64_t records() const { return selection_.size(); }
  int64_t rows() const { return packing_ ? packing_->rows() : records(); }
  int64_t cut() const { return cut_; }
  int64_t idle() const { return idle_; }  // Records without a target.
  double share_filled() const {
    return static_cast<double>(filled_) / static_cast<double>(rows() * context_);
  }

  void read(int64_t index, const Example& example) const {
    const TokenRow row(example, context_);
    int64_t end = 0;
    if (packing_) {
      for (const int64_t record : packing_->records_in(index))
        end = put(selection_[record], row, end);
    } else {
      end = put(selection_[index], row, 0);
    }
    // The padding is a document of its own, after all others.
    for (int64_t i = end; i < context_; ++i) {
      row.labels[i] = kNoTarget;
      row.positions[i] = static_cast<int32_t>(i - end);
    }
  }

 private:
  // The last token of a record is only a label.
  int64_t inputs_of(const RecordSpan& span) const {
    return std::min<int64_t>(span.length - 1, context_);
  }
  bool has_target(const RecordSpan& span) const { return span.first_target <= inputs_of(span); }

  // Gives the place after the record.
  int64_t put(const RecordSpan& span, const TokenRow& row, int64_t start) const {
    const int64_t count = inputs_of(span);
    const std::vector<MarkedToken> tokens = selection_.stored->read(span.first, count + 1);
    for (int32_t i = 0; i < count; ++i) {
      row.tokens[start + i] = tokens[i].id();
      row.labels[start + i] = tokens[i + 1].marked() ? tokens[i + 1].id() : kNoTarget;
      row.positions[start + i] = i;
    }
    return start + count;
  }

  RecordSelection selection_;
  int64_t context_;
  std::optional<Packing> packing_;
  int64_t cut_ = 0;
  int64_t idle_ = 0;
  int64_t filled_ = 0;
};

class DialogueData final : public Dataset {
 public:
  DialogueData(TokenizedSplits splits, const DataRequest& request) {
    auto [train, test] = select_records(splits, request);
    info_ = std::move(splits.info);
    const int64_t context = request.sizes.count("context");
    train_.emplace(std::move(train), context, request.pack);
    test_.emplace(std::move(test), context, request.pack);

    const DialogueRows& needed = request.needs_train ? *train_ : *test_;
    if (needed.records() > 0 && needed.idle() == needed.records() &&
        (request.holds_out || request.pack)) {
      refuse("no record of {} has a target in its first {} tokens. {}", request.path, context + 1,
             needed.cut() > 0 ? "Use a larger --set context=N"
                              : "A chat needs a turn of the assistant");
    }
    describe(needed, request);
    info_.train_examples = train_->rows();
    info_.test_examples = test_->rows();
    info_.fields = TokenRow::fields(context);
    info_.skips_labels = true;
    info_.fingerprint = hash_bytes(request.pack ? "packed" : "", info_.fingerprint);
  }

  DataInfo info() const override { return info_; }

  void read(Split split, int64_t index, int64_t /*epoch*/, const Example& example) const override {
    (split == Split::train ? train_ : test_)->read(index, example);
  }

 private:
  void describe(const DialogueRows& needed, const DataRequest& request) {
    const int64_t records = train_->records() + test_->records();
    info_.notes.push_back(fmt::format(
        "{} of {} records were cut to {} tokens.", format_count(train_->cut() + test_->cut()),
        format_count(records), format_count(request.sizes.count("context") + 1)));
    if (const int64_t idle = train_->idle() + test_->idle(); idle > 0) {
      info_.notes.push_back(fmt::format(
          "{} of {} records have no target, or none within that length, and so count for nothing.",
          format_count(idle), format_count(records)));
    }
    if (needed.rows() == 0) return;
    if (request.pack) {
      info_.notes.push_back(
          fmt::format("{} records are packed into {} rows, which are {:.0f}% full.",
                      format_count(needed.records() - needed.idle()), format_count(needed.rows()),
                      100 * needed.share_filled()));
    } else if (request.needs_train && needed.share_filled() < 0.5) {
      info_.notes.push_back(fmt::format("The rows are {:.0f}% padding, which --pack would save.",
                                        100 - 100 * needed.share_filled()));
    }
  }

  DataInfo info_;
  std::optional<DialogueRows> train_;
  std::optional<DialogueRows> test_;
};

}  // namespace

std::unique_ptr<Dataset> make_dialogue_data(TokenizedSplits splits, const DataRequest& request) {
  return std::make_unique<DialogueData>(std::move(splits), request);
}

}  // namespace weft
