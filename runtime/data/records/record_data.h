// The data sets that records make.
#pragma once

#include "runtime/data/records/record_source.h"
#include "runtime/data/records/stored_records.h"

namespace weft {

// Keys of DataInfo::saved, which a run on records leaves in its checkpoints.
inline constexpr const char* kSavedPacking = "records";      // "packed" or "unpacked"
inline constexpr const char* kSavedTurnEnd = "end of turn";  // The id, if they were chats.
inline constexpr std::string_view kSavedField = "field ";    // And then a use from --fields.

struct TokenizedSplits {
  std::shared_ptr<const StoredRecords> train;  // Null where only a test split is needed and there.
  std::shared_ptr<const StoredRecords> test;   // Null where it is to be held out of the other.
  // Where it is held out: by which seed.
  uint64_t hold_out_seed = 0;
  DataInfo info;  // What does not depend on the kind of record.
};

// `request.path` is the source's.
std::unique_ptr<Dataset> open_records(const RecordSource& source, const RecordFields& fields,
                                      const DataRequest& request);

// One stream of tokens, which is cut into examples.
std::unique_ptr<Dataset> make_document_data(TokenizedSplits splits, const DataRequest& request);
// Completions and chats, of which an example has one, or with --pack several.
std::unique_ptr<Dataset> make_dialogue_data(TokenizedSplits splits, const DataRequest& request);
std::unique_ptr<Dataset> make_pair_data(TokenizedSplits splits, const RecordEncoder& encoder,
                                        const DataRequest& request);
std::unique_ptr<Dataset> make_labelled_data(TokenizedSplits splits, const RecordEncoder& encoder,
                                            const DataRequest& request);

}  // namespace weft
