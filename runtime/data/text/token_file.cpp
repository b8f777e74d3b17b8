#include "runtime/data/text/token_file.h"

#include <algorithm>
#include <array>
#include <cstring>

#include "layouts/messages.h"
#include "runtime/data/images/decode.h"
#include "runtime/data/images/idx.h"
#include "runtime/data/images/lmdb.h"
#include "runtime/data/tokenizers/unicode.h"

namespace weft {
namespace {

namespace fs = std::filesystem;

using Header = std::array<int32_t, 256>;  // magic, version, count

struct LlmCKind {
  int32_t magic;
  int32_t version;
  int width;
};
constexpr LlmCKind kNarrow{20240520, 1, 2};
constexpr LlmCKind kWide{20240801, 7, 4};

constexpr int64_t kChunkBytes = 1 << 20;
constexpr int64_t kMaxPieceBytes = 64 << 20;
constexpr int64_t kSurveyBlock = 1 << 16;
constexpr int64_t kSurveyBlocks = 256;

template <class Stored>
uint32_t load(const char* at) {
  Stored value;
  std::memcpy(&value, at, sizeof value);
  return value;
}

void append_tokens(std::span<const int32_t> ids, int width, std::string& out) {
  for (const int32_t id : ids) out.append(reinterpret_cast<const char*>(&id), width);
}

int width_for(const Tokenizer& tokenizer) { return tokenizer.size() <= 65536 ? 2 : 4; }

// Both kinds of tokenizer start a word at a lone space or line end between two other characters,
// so the text may be cut before it. Gives 0 if there is no such place.
size_t last_safe_cut(std::string_view text) {
  const auto solid = [&](size_t at) {
    // These bytes end ASCII, or characters other than the spaces of Unicode.
    const auto c = static_cast<uint8_t>(text[at]);
    return (c > ' ' && c < 0x7F) ||
           (at >= 2 && static_cast<uint8_t>(text[at - 2]) >= 0xE3 && c > 0x80 && c < 0xC0);
  };
  for (size_t at = text.size(); at-- > 1;) {
    if ((text[at] == ' ' || text[at] == '\n' || text[at] == '\r') && solid(at - 1)) return at;
  }
  return 0;
}

}  // namespace

TextFormat text_format_of(const fs::path& path) {
  const std::string head = read_head(path);
  const std::string extension = lower_case(path.extension().string());
  const uint32_t magic = head.size() >= 4 ? load<uint32_t>(head.data()) : 0;
  if (magic == kNarrow.magic || magic == kWide.magic) return TextFormat::llm_c;
  // Markup is a fair text to learn, but not when it is as short as an error page.
  const std::string what = describe_wrong_file(head);
  const bool is_markup =
      what.starts_with("an HTML") && extension != ".bin" &&
      (extension == ".html" || extension == ".xml" || InputFile(path).size() > 500'000);
  if (!what.empty() && !is_markup) refuse("{} is {}", path.string(), what);
  if (extension != ".bin") {
    if (idx_dimensions(head) > 0 || is_lmdb(head) || is_picture(head))
      refuse("{} holds images, but the model reads text", path.string());
    if (head.starts_with("\xFF\xFE") || head.starts_with("\xFE\xFF"))
      refuse("{} is UTF-16 text. Save it as UTF-8", path.string());
  }
  const auto controls = std::count_if(head.begin(), head.end(), [](char c) {
    return c >= 0 && c < ' ' && (c < '\t' || c > '\r') && c != '\x1B';
  });
  const bool binary =
      controls * 50 > std::ssize(head) ||
      (extension == ".bin" && (controls > 0 || valid_utf8_prefix(head) + 4 < head.size()));
  return binary ? TextFormat::raw_tokens : TextFormat::plain;
}

TokenFile::TokenFile(const fs::path& path, const Tokenizer* tokenizer) : name_(path.string()) {
  const TextFormat format = text_format_of(path);
  InputStream stream(path);
  if (format == TextFormat::plain && tokenizer != nullptr) {
    width_ = width_for(*tokenizer);
    encode_text_file(path, *tokenizer, [&](std::span<const int32_t> ids) {
      check_fits_in_memory(name_, 2 * std::ssize(held_));
      append_tokens(ids, width_, held_);
    });
  } else if (stream.compressed()) {
    std::string chunk(kChunkBytes, '\0');
    while (const int64_t got = stream.read(chunk.data(), kChunkBytes)) {
      check_fits_in_memory(name_, 2 * std::ssize(held_));
      held_.append(chunk, 0, got);
    }
  } else {
    mapping_ = std::make_unique<MappedFile>(path);
  }
  bytes_ = mapping_ ? mapping_->bytes() : held_;
  if (format == TextFormat::llm_c) read_llm_c_header();
  if (format == TextFormat::raw_tokens) {
    width_ = 2;
    if (bytes_.size() % 2 != 0)
      refuse(
          "{} is not text, and its odd size means that it is cut short or is not a file of 16-bit "
          "tokens",
          name_);
  }
}

void TokenFile::read_llm_c_header() {
  Header header;
  if (bytes_.size() < sizeof header) refuse("{} is cut short within its header", name_);
  std::memcpy(header.data(), bytes_.data(), sizeof header);
  bytes_.remove_prefix(sizeof header);
  const LlmCKind kind = header[0] == kNarrow.magic ? kNarrow : kWide;
  if (header[1] != kind.version)
    refuse("{} is an llm.c token file of version {}, but only {} is known", name_, header[1],
           kind.version);
  width_ = kind.width;
  const int64_t count = static_cast<uint32_t>(header[2]);
  if (count * width_ != bytes_.size()) {
    refuse("{} is {}: its header promises {} tokens, but it holds {}", name_,
           count > size() ? "cut short" : "damaged", format_count(count), format_count(size()));
  }
}

void TokenFile::read(int64_t first, std::span<int32_t> out, int64_t vocabulary) const {
  const char* from = bytes_.data() + first * width_;
  for (int64_t i = 0; i < std::ssize(out); ++i, from += width_) {
    const uint32_t token = width_ == 1   ? load<uint8_t>(from)
                           : width_ == 2 ? load<uint16_t>(from)
                                         : load<uint32_t>(from);
    if (token >= vocabulary) {
      refuse(
          "{}: token {} at position {} is outside the model's vocabulary of {}. Use the model's "
          "own tokenizer, or a larger --set vocab=N",
          name_, token, first + i, vocabulary);
    }
    out[i] = static_cast<int32_t>(token);
  }
}

uint64_t TokenFile::survey(int64_t vocabulary, uint64_t seed) const {
  const int64_t blocks = (size() + kSurveyBlock - 1) / kSurveyBlock;
  const int64_t sampled = std::min(blocks, kSurveyBlocks);
  std::vector<int32_t> tokens;
  uint64_t hash = seed + size();
  for (int64_t i = 0; i < sampled; ++i) {
    const int64_t first = i * blocks / sampled * kSurveyBlock;
    tokens.resize(std::min(sampled < blocks ? kSurveyBlock / 16 : kSurveyBlock, size() - first));
    read(first, tokens, vocabulary);
    hash = hash_bytes(bytes_of(tokens), hash);
  }
  return hash;
}

void encode_text_file(const fs::path& path, const Tokenizer& tokenizer,
                      const std::function<void(std::span<const int32_t>)>& take) {
  InputStream stream(path);
  std::string text;
  int64_t lines = 1;
  for (bool more = true; more;) {
    const size_t kept = text.size();
    text.resize(kept + kChunkBytes);
    text.resize(kept + stream.read(&text[kept], kChunkBytes));
    more = text.size() > kept;
    const std::string_view piece =
        std::string_view(text).substr(0, more ? last_safe_cut(text) : text.size());
    const size_t valid = valid_utf8_prefix(piece);
    lines += std::count(piece.begin(), piece.begin() + valid, '\n');
    if (valid < piece.size())
      refuse("{}, line {}: the text is not valid UTF-8. Save it as UTF-8", path.string(), lines);
    take(tokenizer.encode(piece));
    text.erase(0, piece.size());
    if (text.size() > kMaxPieceBytes)
      refuse("{}, line {}: more than {} of text has no space or line end", path.string(), lines,
             format_bytes(kMaxPieceBytes));
  }
}

int64_t tokenize_file(const fs::path& text, const Tokenizer& tokenizer, const fs::path& out) {
  if (text_format_of(text) != TextFormat::plain) refuse("{} is not plain text", text.string());
  std::error_code missing;
  if (fs::equivalent(text, out, missing))
    refuse("the token file {} would replace its own text", out.string());
  const LlmCKind kind = width_for(tokenizer) == 2 ? kNarrow : kWide;
  Header header{kind.magic, kind.version};
  AtomicFile file(out);
  file.append(bytes_of(header));
  encode_text_file(text, tokenizer, [&](std::span<const int32_t> ids) {
    if (header[2] + std::ssize(ids) > INT32_MAX) {
      refuse(
          "{} has more than the 2^31 tokens that a token file holds. Split it, and put the token "
          "files in one folder",
          text.string());
    }
    header[2] += static_cast<int32_t>(ids.size());
    std::string bytes;
    append_tokens(ids, kind.width, bytes);
    file.append(bytes);
  });
  file.overwrite(0, bytes_of(header));
  file.commit();
  return header[2];
}

}  // namespace weft
