// Where words end differs between tokenizers: Llama 3 joins a line end to the full stop before it,
// and a vocabulary over characters may have tokens of several words. So likely places are put to
// the tokenizer itself, with the text around them.
#include "runtime/data/tokenizers/cuts.h"

#include <algorithm>

#include "runtime/data/tokenizers/unicode.h"

namespace weft {
namespace {

constexpr size_t kLeadBytes = 256;
constexpr int kMaxCutsTried = 1000;

size_t start_of_character(std::string_view text, size_t at) {
  for (int back = 0; back < 3 && at > 0 && (text[at] & 0xC0) == 0x80; ++back) --at;
  return at;
}

bool is_space_at(std::string_view text, size_t at) {
  text.remove_prefix(start_of_character(text, at));
  return is_white_space(take_character(text));
}

// Before a space or a line end that follows a word, or at a word that starts a line.
bool is_likely_cut(std::string_view text, size_t at) {
  if (text[at] == ' ' || text[at] == '\r' || text[at] == '\n') return !is_space_at(text, at - 1);
  return text[at - 1] == '\n' && !is_space_at(text, at);
}

// Whether what follows the cut leaves the ids before it as they are. In a text such as "a a a a"
// the pairs that merge depend on where it starts, so several starts are tried.
bool keeps_ids(const Tokenizer& tokenizer, std::string_view text, size_t at) {
  const size_t end = start_of_character(text, at + kLeadBytes);
  for (size_t shift = 0; shift < 16; ++shift) {
    const size_t start = start_of_character(text, at - kLeadBytes + shift);
    const std::string_view around = text.substr(start, end - start);
    if (valid_utf8_prefix(around) < around.size()) return true;  // The caller refuses this text.
    const std::vector<int32_t> alone = tokenizer.encode(around.substr(0, at - start));
    const std::vector<int32_t> followed = tokenizer.encode(around);
    if (std::ranges::mismatch(alone, followed).in1 != alone.end()) return false;
  }
  return true;
}

}  // namespace

TextPart cut_off_part(const Tokenizer& tokenizer, TextPart& rest) {
  const std::string_view text = rest.text;
  size_t at = text.size() - std::min(text.size(), kLeadBytes + 1);
  for (int tried = 0; at > rest.lead_bytes + kLeadBytes && tried < kMaxCutsTried; --at) {
    if (!is_likely_cut(text, at)) continue;
    ++tried;
    if (!keeps_ids(tokenizer, text, at)) continue;
    TextPart part{std::string(text.substr(0, at)), rest.lead_bytes};
    const size_t lead = start_of_character(text, at - kLeadBytes);
    rest.text.erase(0, lead);
    rest.lead_bytes = at - lead;
    return part;
  }
  return {};
}

std::vector<int32_t> encode_part(const Tokenizer& tokenizer, const TextPart& part) {
  std::vector<int32_t> ids = tokenizer.encode(part.text);
  const size_t repeated =
      tokenizer.encode(std::string_view(part.text).substr(0, part.lead_bytes)).size();
  ids.erase(ids.begin(), ids.begin() + static_cast<int64_t>(std::min(repeated, ids.size())));
  return ids;
}

}  // namespace weft
