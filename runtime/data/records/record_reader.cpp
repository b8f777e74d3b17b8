#include "runtime/data/records/record_reader.h"

#include "layouts/messages.h"
#include "runtime/files/files.h"

namespace weft {

std::unique_ptr<RecordReader> read_records(const TextFile& file, const WantedFields& wanted) {
  switch (file.format) {
    case Format::csv: return read_csv_records(file.path, wanted);
    case Format::parquet: return read_parquet_records(file.path, wanted);
    default: return read_json_records(file.path);
  }
}

std::string place_in(const TextFile& file, int64_t line) {
  return fmt::format("{}, {} {}", file.path.string(),
                     file.format == Format::parquet ? "row" : "line", line);
}

bool same_field_name(std::string_view a, std::string_view b) {
  const auto plain = [](std::string_view name) {
    name.remove_prefix(std::min(name.find_first_not_of(" \t\xC2\xA0"), name.size()));
    return lower_case(name.substr(0, name.find_last_not_of(" \t\xC2\xA0") + 1));
  };
  return plain(a) == plain(b);
}

}  // namespace weft
