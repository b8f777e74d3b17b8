// Opens whatever --data names for a task on text: texts, tokens, records or a mixture.
#include <algorithm>

#include "layouts/messages.h"
#include "runtime/data/folders.h"
#include "runtime/data/records/mixture.h"
#include "runtime/data/records/record_data.h"
#include "runtime/data/records/span_corruption.h"
#include "runtime/data/records/stream_positions.h"

namespace weft {
namespace {

struct DataPart {
  DataRequest request;
  double weight = 1;
  std::optional<RecordSource> records;  // Or else it is a stream of tokens.
};

// `eval` and `predict` try the names that the run was trained with, unless they are given others.
FieldNames field_names_for(const DataRequest& request) {
  if (request.needs_train || !request.fields.empty()) return request.fields;
  FieldNames names;
  for (const auto& [key, name] : request.former.saved) {
    if (key.starts_with(kSavedField)) names[key.substr(kSavedField.size())] = name;
  }
  return names;
}

// A run that began on a folder's texts goes on with them, whatever records lie beside them.
bool resumes_a_stream(const DataRequest& request) {
  return request.resumes && request.mixture.empty() && request.former.fingerprint != 0 &&
         !request.former.saved.contains(kSavedPacking);
}

std::vector<DataPart> find_parts(const DataRequest& request, const FieldNames& names,
                                 RecordUse use) {
  std::vector<DataPart> parts;
  if (request.mixture.empty()) parts.push_back({request});
  for (const auto& [path, weight] : request.mixture) {
    DataRequest& own = parts.emplace_back(DataPart{request, weight}).request;
    own.path = path;
    // The checkpoint's fingerprint is that of the whole mixture.
    own.former.fingerprint = 0;
    own.resumes = false;
  }
  for (DataPart& part : parts) {
    const std::filesystem::path path = locate_data(part.request.path);
    if (!(resumes_a_stream(request) && std::filesystem::is_directory(path)))
      part.records = find_records(path, names, use, request);
  }
  return parts;
}

// In a mixture, each name needs to be in just one of the parts.
void check_fields_are_used(const std::vector<DataPart>& parts, const DataRequest& request) {
  const auto first =
      std::ranges::find_if(parts, [](auto& part) { return part.records.has_value(); });
  for (const auto& [use, name] : request.fields) {
    if (first == parts.end()) {
      refuse("--fields is for records, and {} has none. A table's name must end in .csv or .tsv",
             request.path);
    }
    bool found = is_part_of_message(use);
    for (const DataPart& part : parts)
      found = found || (part.records && find_field(part.records->first.fields, name));
    if (found) continue;
    refuse("{}: the record has no field '{}', which --fields names. {}",
           first->records->place_of_first, name, list_fields(first->records->first.fields));
  }
}

std::unique_ptr<Dataset> open_for_next_token(const DataPart& part, const FieldNames& names) {
  const DataRequest& request = part.request;
  if (part.records) return open_records(*part.records, part.records->fields(names), request);
  std::unique_ptr<Dataset> stream = open_text(request);
  if (!request.pack && !request.document_masks) return stream;
  return with_positions(std::move(stream), request);
}

std::unique_ptr<Dataset> open_for_text_to_text(const DataPart& part, const FieldNames& names) {
  if (part.records && part.records->fields(names).kind() == RecordKind::pair)
    return open_records(*part.records, part.records->fields(names), part.request);
  return with_corrupted_spans(part.request, [&](const DataRequest& request) {
    return open_for_next_token({request, part.weight, part.records}, names);
  });
}

std::unique_ptr<Dataset> open_for_classifying(const DataPart& part, const FieldNames& names) {
  if (!part.records) {
    refuse(
        "{} has no records to classify. Give a .csv, .tsv, .jsonl, .json or .parquet file with the "
        "fields text and label, or a folder of such files",
        part.request.path);
  }
  return open_records(*part.records, part.records->fields(names), part.request);
}

std::unique_ptr<Dataset> open_parts(const DataRequest& request, RecordUse use,
                                    decltype(open_for_next_token) open_part) {
  const FieldNames names = field_names_for(request);
  const std::vector<DataPart> parts = find_parts(request, names, use);
  check_fields_are_used(parts, request);
  if (request.mixture.empty()) return open_part(parts[0], names);
  // Records of no known kind are refused before any part takes its time to be tokenized.
  for (const DataPart& part : parts) {
    if (part.records) part.records->fields(names);
  }
  std::vector<MixturePart> opened;
  for (const DataPart& part : parts)
    opened.push_back({part.request.path, part.weight, open_part(part, names)});
  return mix(std::move(opened), request);
}

}  // namespace

std::unique_ptr<Dataset> open_next_tokens(const DataRequest& request) {
  return open_parts(request, RecordUse::next_token, open_for_next_token);
}

std::unique_ptr<Dataset> open_text_pairs(const DataRequest& request) {
  return open_parts(request, RecordUse::text_to_text, open_for_text_to_text);
}

std::unique_ptr<Dataset> open_labelled_texts(const DataRequest& request) {
  if (!request.mixture.empty()) refuse("texts to classify cannot be a mixture; give one --data");
  return open_parts(request, request.holds_out ? RecordUse::classify : RecordUse::predict_class,
                    open_for_classifying);
}

}  // namespace weft
