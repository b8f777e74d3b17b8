// A table from texts to token ids, for look-ups by the million.
#pragma once

#include <array>
#include <cstdint>
#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

namespace weft {

// Short texts lie in the slots themselves, so a look-up mostly reads one cache line. With a
// std::unordered_map for all of them, look-ups took a third of the time of tokenizing.
class WordTable {
 public:
  // No more than `most` texts may be added.
  explicit WordTable(size_t most);

  void add(std::string_view text, int32_t id);
  // -1 if it is not there.
  int32_t find(std::string_view text) const;

 private:
  using Key = std::array<char, 12>;  // The text, then zeros, and its length in the last byte.
  struct Slot {
    Key key{};
    int32_t id = -1;
  };

  static Key key_of(std::string_view text);
  size_t slot_of(const Key& key) const;

  std::vector<Slot> slots_;  // Open addressing, at most two thirds full.
  std::unordered_map<std::string, int32_t> long_texts_;
};

}  // namespace weft
