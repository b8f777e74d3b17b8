#include "runtime/data/records/record_labels.h"

#include <cstring>
#include <nlohmann/json.hpp>

#include "layouts/messages.h"
#include "runtime/files/files.h"

namespace weft {

RecordLabels RecordLabels::from_bytes(std::string_view bytes) {
  const nlohmann::json parts = nlohmann::json::from_msgpack(bytes);
  RecordLabels labels;
  parts.at(0).get_to(labels.names);
  parts.at(1).get_to(labels.places);
  const auto& numbers = parts.at(2).get_ref<const std::string&>();
  labels.of_records.resize(numbers.size() / sizeof(int32_t));
  numbers.copy(reinterpret_cast<char*>(labels.of_records.data()), numbers.size());
  return labels;
}

// MessagePack, unlike JSON, takes any bytes as text.
std::string RecordLabels::to_bytes() const {
  std::string bytes;
  nlohmann::json::to_msgpack(nlohmann::json::array({names, places, bytes_of(of_records)}), bytes);
  return bytes;
}

void RecordLabels::add_name(const std::string& label, std::string place) {
  constexpr int64_t kMostClasses = 100'000;
  if (std::ssize(names) == kMostClasses) {
    refuse("{}: there are more than {} different labels. Name their field with --fields label=NAME",
           place, format_count(kMostClasses));
  }
  names.push_back(label);
  places.push_back(std::move(place));
}

}  // namespace weft
