#include "runtime/data/text/token_formats.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <array>
#include <cstring>

#include "layouts/messages.h"
#include "runtime/data/arrays/npy.h"

namespace weft {
namespace {

using LlmCHeader = std::array<int32_t, 256>;  // The magic, the version, and the count of tokens.
constexpr LlmCHeader kNarrowStart = {20240520, 1};
constexpr LlmCHeader kWideStart = {20240801, 7};

template <class T>
T number_at(const StoredBytes& bytes, int64_t offset) {
  const std::string stored = bytes.read(offset, sizeof(T));
  if (stored.size() < sizeof(T)) refuse("{} is cut short within its header", bytes.name());
  T value;
  std::memcpy(&value, stored.data(), sizeof value);
  return value;
}

void check_count(const StoredBytes& bytes, const TokenLayout& layout, int64_t promised,
                 std::string_view by) {
  const int64_t size = bytes.size() - layout.offset;
  if (size / layout.width == promised && size % layout.width == 0) return;
  refuse("{} is {}: {} promises {} tokens, but it holds {}", bytes.name(),
         promised > size / layout.width ? "cut short" : "damaged", by, format_count(promised),
         format_count(size / layout.width));
}

TokenLayout llm_c_layout(const StoredBytes& bytes) {
  const auto header = number_at<LlmCHeader>(bytes, 0);
  const bool narrow = header[0] == kNarrowStart[0];
  if (const int32_t known = (narrow ? kNarrowStart : kWideStart)[1]; header[1] != known) {
    refuse("{} is an llm.c token file of version {}, but only {} is known", bytes.name(), header[1],
           known);
  }
  const TokenLayout layout{sizeof header, narrow ? 2 : 4};
  check_count(bytes, layout, static_cast<uint32_t>(header[2]), "its header");
  return layout;
}

TokenLayout npy_layout(const StoredBytes& bytes) {
  const std::string head = bytes.read(0, kMaxNpyHeaderBytes);
  if (const std::string why = why_no_tokens(head, bytes.name()); !why.empty())
    refuse("{} is {}", bytes.name(), why);
  const NpyHeader header = parse_npy_header(head, bytes.name());
  const TokenLayout layout{header.values_at, header.width, header.kind == 'i', header.big_endian};
  check_count(bytes, layout,
              std::ranges::min(header.shape) == 0 ? 0 : std::ranges::max(header.shape),
              "its header");
  return layout;
}

// The index is a header, then each sequence's length, each one's offset in the .bin, the sequence
// with which each document starts, and in multimodal data a byte more for each sequence. Tokens are
// taken as one stream, so the index is read only to check the .bin against it.
TokenLayout megatron_layout(const StoredBytes& bytes) {
  constexpr int64_t kHeaderBytes = 34;
  constexpr int64_t kCheckedSequences = 64;
  const StoredBytes index(megatron_index_of(bytes.name()));
  if (const std::string head = index.read(0, 512);
      recognize_signature(head).format != Format::megatron_index) {
    refuse("{} is {}, so {} cannot be read", index.name(),
           describe_wrong_file(head, "an index of Megatron's"), bytes.name());
  }
  if (const auto version = number_at<uint64_t>(index, 9); version != 1)
    refuse("{} is a Megatron index of version {}, but only 1 is known", index.name(), version);
  // By the code of the type. 6 and 7 are floats.
  constexpr TokenLayout kTypes[] = {{0, 0},       {0, 1}, {0, 1, true}, {0, 2, true}, {0, 4, true},
                                    {0, 8, true}, {0, 0}, {0, 0},       {0, 2}};
  const auto code = number_at<uint8_t>(index, 17);
  if (code >= std::size(kTypes) || kTypes[code].width == 0)
    refuse("{} gives its tokens the type {}, which is not one of integers", index.name(), code);
  const TokenLayout layout = kTypes[code];

  const auto sequences = number_at<int64_t>(index, 18);
  const auto documents = number_at<int64_t>(index, 26);
  const bool plausible =
      std::min(sequences, documents) >= 0 && std::max(sequences, documents) < index.size();
  const int64_t spare =
      plausible ? index.size() - kHeaderBytes - 12 * sequences - 8 * documents : -1;
  if (spare != 0 && (spare != sequences || spare < 0)) {
    refuse("{} is {}: its size is not that of {} sequences and {} document marks", index.name(),
           spare < 0 ? "cut short" : "damaged", sequences, documents);
  }
  const auto start_of = [&](int64_t i) {
    return number_at<int64_t>(index, kHeaderBytes + 4 * sequences + 8 * i);
  };
  const auto end_of = [&](int64_t i) -> int64_t {
    if (i < 0) return 0;
    const int64_t length = number_at<int32_t>(index, kHeaderBytes + 4 * i);
    if (length < 0 || start_of(i) < 0 || start_of(i) > INT64_MAX / 2)
      refuse("{} is damaged: sequence {} has an impossible length or place", index.name(), i);
    return start_of(i) + length * layout.width;
  };
  for (int64_t i = 0; i < sequences; i += sequences / kCheckedSequences + 1) {
    if (start_of(i) != end_of(i - 1))
      refuse("{} is damaged: sequence {} does not follow the one before it", index.name(), i);
  }
  check_count(bytes, layout, end_of(sequences - 1) / layout.width, index.name());
  return layout;
}

// Read too narrowly, each token is followed by its own high half, which is 0 or nearly so. Reading
// them too widely needs no check here, since that gives tokens outside the vocabulary.
void check_width(const StoredBytes& bytes, int width) {
  constexpr int64_t kBlocks = 16;
  std::array<uint32_t, 4> largest = {};  // By the token's position, modulo 4.
  for (int64_t block = 0; block < kBlocks; ++block) {
    const std::string sample = bytes.read(bytes.size() / 16 * block / kBlocks * 16, 4096);
    for (size_t i = 0; i < sample.size() / width; ++i) {
      uint32_t token = 0;
      std::memcpy(&token, &sample[i * width], width);
      largest[i % 4] = std::max(largest[i % 4], token);
    }
  }
  const uint32_t even = std::max(largest[0], largest[2]);
  const uint32_t odd = std::max(largest[1], largest[3]);
  const auto [low, high] = std::minmax(even, odd);
  if (!(low == 0 && high > 0) && !(width == 2 && low < 16 && high > 255)) return;
  if (odd > even) {
    refuse("{} seems to hold wider tokens that are big-endian. Save them with numpy.save",
           bytes.name());
  }
  const char* likely = width == 4 || largest[2] == 0 ? "int64" : "uint32";
  refuse(
      "{} has no header, and read as {}-bit tokens, every second one is 0 or nearly so. They seem "
      "to be {}: give --token-type {}, or save them with numpy.save, which notes their type",
      bytes.name(), 8 * width, likely, likely);
}

TokenLayout raw_layout(const StoredBytes& bytes, std::string_view token_type) {
  const int width = token_type == "int64" ? 8 : token_type == "uint32" ? 4 : 2;
  if (!token_type.empty() && token_type != fmt::format("{}int{}", width < 8 ? "u" : "", 8 * width))
    refuse("the token type is '{}', and must be uint16, uint32 or int64", token_type);
  if (bytes.size() % width != 0) {
    refuse("{} has an odd size, {} bytes, so it is cut short or is no file of {}-bit tokens{}",
           bytes.name(), format_count(bytes.size()), 8 * width,
           width > 2 ? ", as --token-type says" : "");
  }
  if (width < 8 && bytes.size() >= 8 * width) check_width(bytes, width);
  return {0, width, width == 8};
}

}  // namespace

TokenLayout token_layout(const StoredBytes& bytes, Format format, std::string_view token_type) {
  switch (format) {
    case Format::llm_c: return llm_c_layout(bytes);
    case Format::npy: return npy_layout(bytes);
    case Format::megatron: return megatron_layout(bytes);
    case Format::raw_tokens: return raw_layout(bytes, token_type);
    default: fail("{} is no token file", bytes.name());
  }
}

std::string why_no_tokens(std::string_view npy_head, const std::string& name) {
  const NpyHeader header = parse_npy_header(npy_head, name);
  if (header.kind != 'i' && header.kind != 'u')
    return "a NumPy array of floats or booleans, while tokens are integers";
  if (std::ranges::count(header.shape, 1) + 1 >= std::ssize(header.shape)) return {};
  return fmt::format(
      "a NumPy array of the shape ({}), while tokens are one stream; if its rows are that, save "
      "array.reshape(-1)",
      fmt::join(header.shape, ", "));
}

std::string llm_c_header(int width, int32_t tokens) {
  LlmCHeader header = width == 2 ? kNarrowStart : kWideStart;
  header[2] = tokens;
  return std::string(bytes_of(header));
}

}  // namespace weft
