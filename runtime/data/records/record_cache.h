// Tokenizes the records of a split once, into weft's cache.
#pragma once

#include "runtime/data/records/stored_records.h"

namespace weft {

// Finds the tokens of `files` in the cache, or makes them on all cores. Of processes that share the
// cache, one does that and the others wait. Refuses the first bad record, with its file and line.
std::unique_ptr<StoredRecords> cached_records(const std::vector<TextFile>& files,
                                              const RecordFields& fields,
                                              const RecordEncoder& encoder);

}  // namespace weft
