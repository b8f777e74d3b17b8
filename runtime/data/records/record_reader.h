// Reads the records of a file one after the other, whatever its format. A record is a JSON object.
// What its fields mean is for record_fields.h to say.
#pragma once

#include <memory>
#include <nlohmann/json.hpp>
#include <optional>

#include "runtime/data/text/text_files.h"

namespace weft {

inline constexpr int64_t kMaxTextRecordBytes = 64 << 20;

struct FileRecord {
  nlohmann::json fields;
  int64_t line = 0;  // Where it starts, from 1. In Parquet, its row.
};

// The fields that the caller looks for.
struct WantedFields {
  Names names;        // A table's header is the first row with one of them.
  bool only = false;  // The file has them all, and a reader may leave out the others.
};

class RecordReader {
 public:
  virtual ~RecordReader() = default;
  // Nothing at the end. Refuses a damaged record, with its place.
  virtual std::optional<FileRecord> next() = 0;
  // How much of the file has been read, from 0 to 1.
  virtual double share_read() const = 0;
};

// Takes the formats json_records, csv and parquet.
std::unique_ptr<RecordReader> read_records(const TextFile& file, const WantedFields& wanted);

std::unique_ptr<RecordReader> read_json_records(const std::filesystem::path& path);
std::unique_ptr<RecordReader> read_csv_records(const std::filesystem::path& path,
                                               const WantedFields& wanted);
std::unique_ptr<RecordReader> read_parquet_records(const std::filesystem::path& path,
                                                   const WantedFields& wanted);

// "a.jsonl, line 7" or "a.parquet, row 7"
std::string place_in(const TextFile& file, int64_t line);

// Whether two names of fields are the same but for case and the blanks around them.
bool same_field_name(std::string_view a, std::string_view b);

}  // namespace weft
