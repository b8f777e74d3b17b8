#include "runtime/data/tokenizers/word_table.h"

#include <bit>
#include <cstring>

namespace weft {

WordTable::WordTable(size_t most) : slots_(std::bit_ceil(most + most / 2 + 1)) {}

WordTable::Key WordTable::key_of(std::string_view text) {
  Key key{};
  text.copy(key.data(), text.size());
  key.back() = static_cast<char>(text.size());
  return key;
}

size_t WordTable::slot_of(const Key& key) const {
  constexpr uint64_t kGoldenRatio = 0x9E3779B97F4A7C15;
  uint64_t head = 0;
  uint32_t tail = 0;
  std::memcpy(&head, key.data(), sizeof head);
  std::memcpy(&tail, key.data() + sizeof head, sizeof tail);
  const uint64_t mixed = head * kGoldenRatio + tail;
  const size_t mask = slots_.size() - 1;
  size_t slot = ((mixed ^ mixed >> 32) * kGoldenRatio) >> 36 & mask;
  while (slots_[slot].id >= 0 && std::memcmp(slots_[slot].key.data(), key.data(), key.size()) != 0)
    slot = (slot + 1) & mask;
  return slot;
}

void WordTable::add(std::string_view text, int32_t id) {
  if (text.size() >= sizeof(Key)) {
    long_texts_.emplace(text, id);
    return;
  }
  const Key key = key_of(text);
  slots_[slot_of(key)] = {key, id};
}

int32_t WordTable::find(std::string_view text) const {
  if (text.size() < sizeof(Key)) return slots_[slot_of(key_of(text))].id;
  const auto found = long_texts_.find(std::string(text));
  return found == long_texts_.end() ? -1 : found->second;
}

}  // namespace weft
