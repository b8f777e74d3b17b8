// The files of one set of records, and what they hold, before any of it is tokenized.
#pragma once

#include "runtime/data/dataset.h"
#include "runtime/data/records/record_fields.h"

namespace weft {

struct RecordSource {
  std::filesystem::path path;
  SplitFiles files;
  FileRecord first;
  std::string place_of_first;
  RecordUse use;

  // Refuses records of no known kind.
  RecordFields fields(const FieldNames& given) const;
};

// Nothing where `path` stands for texts or tokens.
std::optional<RecordSource> find_records(const std::filesystem::path& path, const FieldNames& given,
                                         RecordUse use, const DataRequest& request);

}  // namespace weft
