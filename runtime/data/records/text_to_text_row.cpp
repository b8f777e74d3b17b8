#include "runtime/data/records/text_to_text_row.h"

#include <algorithm>
#include <array>

#include "layouts/messages.h"
#include "runtime/data/row_lengths.h"

namespace weft {

TextToTextRow::TextToTextRow(const Sizes& sizes)
    : source_limit(sizes.count("context")), target_limit(target_context_of(sizes)) {
  const int64_t start = count_if_any(sizes, "start_token");
  if (start >= sizes.count("vocab")) refuse("start_token is {}, outside the vocabulary", start);
  start_token = static_cast<int32_t>(start);
}

void TextToTextRow::write(std::span<const int32_t> source, std::span<const int32_t> target,
                          const Example& example) const {
  const auto put = [&](const char* field, std::span<const int32_t> values, int32_t padding) {
    if (!example.has(field)) return;
    const std::span<int32_t> row = example.integers(field);
    if (row.size() < values.size())
      refuse("the field '{}' has room for {} of {} tokens", field, row.size(), values.size());
    std::fill(std::copy(values.begin(), values.end(), row.begin()), row.end(), padding);
  };
  std::vector<int32_t> read = {start_token};
  read.insert(read.end(), target.begin(), target.end() - 1);
  put("tokens", source, 0);
  put("lengths", std::array{static_cast<int32_t>(source.size())}, 0);
  put("decoder_tokens", read, 0);
  put("labels", target, -1);
}

void TextToTextRow::describe(int64_t source, int64_t target, DataInfo& info) {
  info.fields.clear();
  info.longest = {{"tokens", source}, {"decoder_tokens", target}, {"labels", target}};
  info.skips_labels = true;
}

}  // namespace weft
