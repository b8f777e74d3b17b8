// The labels of a split's records, as the files spell them.
#pragma once

#include <unordered_map>

#include "layouts/shape.h"

namespace weft {

class RecordLabels {
 public:
  static RecordLabels from_bytes(std::string_view bytes);
  std::string to_bytes() const;

  // `place` says where the record is, and is asked only for a new label.
  template <class Place>
  void add(const std::string& label, const Place& place) {
    const auto [entry, is_new] = numbers_.try_emplace(label, names.size());
    if (is_new) add_name(label, place());
    of_records.push_back(entry->second);
  }

  Names names;                      // In the order in which they first appear.
  Names places;                     // Where that is.
  std::vector<int32_t> of_records;  // Each record's place in `names`.

 private:
  void add_name(const std::string& label, std::string place);

  std::unordered_map<std::string, int32_t> numbers_;
};

}  // namespace weft
