// Records from Parquet, which DuckDB turns into JSON Lines as they are read. Lists and structs
// become arrays and objects.
#include <iomanip>
#include <sstream>

#include "layouts/messages.h"
#include "runtime/data/records/duckdb.h"
#include "runtime/data/records/json_objects.h"
#include "runtime/files/files.h"

namespace weft {
namespace {

// Prints the number of rows on one line, and then each row on one.
std::string parquet_query(const WantedFields& wanted) {
  Names columns;
  for (const std::string& name : wanted.names) {
    std::ostringstream quoted;
    quoted << std::quoted(name, '"', '"');
    columns.push_back(quoted.str());
  }
  // Some writers do not mark text as such. Columns that are not wanted may be true binary.
  return fmt::format(
      "COPY (SELECT count(*) AS rows FROM read_parquet('{0}')) TO '/dev/stdout' (FORMAT json); "
      "COPY (SELECT {1} FROM read_parquet('{0}', binary_as_string = {2})) TO '/dev/stdout' "
      "(FORMAT json)",
      DuckDbProcess::kFile, wanted.only ? join(columns) : "*", wanted.only);
}

class ParquetRecords final : public RecordReader {
 public:
  ParquetRecords(const std::filesystem::path& path, const WantedFields& wanted)
      : duckdb_(path, parquet_query(wanted)),
        objects_(TextCursor(
            {path, Format::parquet}, [this](std::string& text) { return duckdb_.read(text); },
            /*first_line=*/0)) {
    const std::optional<FileRecord> count = objects_.next();
    if (!count || !count->fields.contains("rows"))
      fail("duckdb did not count the rows of {}", path.string());
    rows_ = count->fields.at("rows");
    name_ = path.string();
  }

  std::optional<FileRecord> next() override {
    std::optional<FileRecord> record = objects_.next();
    if (record) ++read_;
    if (!record && read_ != rows_) fail("duckdb gave {} of the {} rows of {}", read_, rows_, name_);
    return record;
  }

  double share_read() const override {
    return static_cast<double>(read_) / static_cast<double>(std::max<int64_t>(rows_, 1));
  }

 private:
  DuckDbProcess duckdb_;
  JsonObjects objects_;
  std::string name_;
  int64_t rows_ = 0;
  int64_t read_ = 0;
};

}  // namespace

std::unique_ptr<RecordReader> read_parquet_records(const std::filesystem::path& path,
                                                   const WantedFields& wanted) {
  // Parquet is read from its end, and packs its own pages.
  if (InputStream(path).compressed())
    refuse("{} is a Parquet file within gzip or zstd; unpack it first", path.string());
  return std::make_unique<ParquetRecords>(path, wanted);
}

}  // namespace weft
