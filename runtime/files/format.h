// Says what a file is. Every reader of data asks here, and takes only the formats that it knows.
#pragma once

#include <cstdint>
#include <filesystem>
#include <string>
#include <string_view>

namespace weft {

enum class Format : uint8_t {
  unknown,
  empty,
  text,
  csv,
  json_records,  // JSON, or JSON Lines.
  parquet,
  records,  // In a format without a reader, such as Arrow's.
  llm_c,
  megatron,  // NAME.bin, where there is a NAME.idx.
  megatron_index,
  npy,
  raw_tokens,  // They have no header, and so are known by an extension such as .bin.
  idx,
  lmdb,
  cifar10,
  cifar100,
  png,
  jpeg,
  bmp,
  webp,
  unfinished,  // Stands where the data should be: an archive, an error page, a Git LFS pointer.
  foreign,     // Has a name, but no reader.
};

struct Recognized {
  Format format = Format::unknown;
  std::string_view what = "a binary file of no known format";  // Goes after "NAME is".
  std::string_view remedy = {};                                // What to do instead, if anything.
  std::string head = {};  // The file's first few kB, unpacked. Those of a text are in UTF-8.
};

// By content, and where that cannot tell, by the name and the files beside it.
Recognized recognize(const std::filesystem::path& path);

// By the signature at the start alone. It does not fill in `head`.
Recognized recognize_signature(std::string_view head);

inline bool is_picture(Format format) { return format >= Format::png && format <= Format::webp; }

// "a zip archive; unpack it first"
std::string describe(const Recognized& file);

// For a reader that finds `head` where it expected `wanted`: what the file is, or "not WANTED".
std::string describe_wrong_file(std::string_view head, std::string_view wanted);

// Whether the name ends in .gz, .zst or .zstd.
bool is_named_as_packed(const std::filesystem::path& path);

// In lower case, and that of "a.TXT.gz" is ".txt".
std::string extension_of(const std::filesystem::path& path);

// The index that belongs to Megatron's NAME.bin.
std::filesystem::path megatron_index_of(std::filesystem::path tokens);

// A record of CIFAR is its one or two labels, and 3 planes of 32 by 32 pixels.
inline constexpr int64_t kCifarPixels = 3072;

// Of the values of an IDX file whose third byte is `type`, or 0 if that is none.
int idx_value_bytes(uint8_t type);

}  // namespace weft
