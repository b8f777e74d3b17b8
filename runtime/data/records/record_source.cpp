#include "runtime/data/records/record_source.h"

#include "layouts/messages.h"
#include "runtime/data/records/record_files.h"

namespace weft {

RecordFields RecordSource::fields(const FieldNames& given) const try {
  return {first.fields, given, use};
} catch (const InputError& error) {
  refuse("{}: {}", place_of_first, error.what());
}

std::optional<RecordSource> find_records(const std::filesystem::path& path, const FieldNames& given,
                                         RecordUse use, const DataRequest& request) {
  const WantedFields wanted{RecordFields::possible_names(given)};
  const auto is_data = [&](const TextFile& file) {
    try {
      const std::optional<FileRecord> first = read_records(file, wanted)->next();
      return first && !RecordFields(first->fields, given, use).names().empty();
    } catch (const InputError&) {
      // Nobody describes data in Parquet, so such a file is data that cannot be read.
      return file.format == Format::parquet;
    }
  };
  std::optional<TextFiles> found =
      find_record_files(path, {.has_token_type = !request.token_type.empty()}, is_data);
  if (!found) return std::nullopt;
  SplitFiles files = split_files(std::move(*found), path, request.needs_train);
  for (const TextFile& file : files.train.empty() ? files.test : files.train) {
    if (std::optional<FileRecord> first = read_records(file, wanted)->next()) {
      std::string place = place_in(file, first->line);
      return RecordSource{path, files, std::move(*first), std::move(place), use};
    }
  }
  refuse(
      "{} holds no records. The first row of CSV or TSV names the fields, and the rest are records",
      list_paths(paths_of(files.train.empty() ? files.test : files.train), ""));
}

}  // namespace weft
