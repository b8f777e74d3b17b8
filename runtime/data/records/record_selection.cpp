#include "runtime/data/records/record_selection.h"

#include "layouts/messages.h"

namespace weft {

SelectedRecords select_records(TokenizedSplits& splits, const DataRequest& request) {
  RecordSelection train{splits.train}, test{splits.test};
  if (!splits.test) {
    if (train.size() < 2)
      refuse("{} has one record, which cannot serve both training and testing", request.path);
    HoldOut held = hold_out(request.path, train.size(), splits.hold_out_seed);
    splits.info.notes.push_back(held.note);
    train.held = held.rows;
    test = {splits.train, std::move(held.rows), true};
  }
  if (!request.needs_train) train = {};
  return {std::move(train), std::move(test)};
}

}  // namespace weft
