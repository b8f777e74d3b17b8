// Which of the stored records each split has, where an example is made of whole records.
#pragma once

#include "runtime/data/hold_out.h"
#include "runtime/data/records/record_data.h"

namespace weft {

struct RecordSelection {
  std::shared_ptr<const StoredRecords> stored;  // Null for a split that is not read.
  std::vector<int64_t> held = {};               // The ascending numbers of those held out.
  bool takes_held = false;                      // Those, or else the others.

  int64_t size() const {
    return takes_held ? std::ssize(held) : stored ? stored->records() - std::ssize(held) : 0;
  }
  // Its place among the stored records.
  int64_t number_of(int64_t i) const { return takes_held ? held[i] : training_row(held, i); }
  const RecordSpan& operator[](int64_t i) const { return stored->index()[number_of(i)]; }
  TwoTexts texts_of(int64_t i) const {
    return TwoTexts::of(stored->read((*this)[i].first, (*this)[i].length));
  }
};

struct SelectedRecords {
  RecordSelection train, test;

  const RecordSelection& of(Split split) const { return split == Split::train ? train : test; }
};

// Holds out a test split where there is none, and says so in the notes of `splits`.
SelectedRecords select_records(TokenizedSplits& splits, const DataRequest& request);

}  // namespace weft
