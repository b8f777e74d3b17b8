#include "runtime/data/text/token_stream.h"

#include <algorithm>

#include "layouts/messages.h"
#include "runtime/data/text/encode_texts.h"
#include "runtime/files/text_stream.h"

namespace weft {

int64_t TokenStream::append(const std::vector<TextFile>& files,
                            const std::optional<Tokenizer>& tokenizer) {
  const bool are_texts = !files.empty() && files[0].format == Format::text;
  for (const TextFile& file : files) {
    if ((file.format == Format::text) != are_texts)
      refuse("{} and {} mix text and tokens", files[0].path.string(), file.path.string());
    if (!are_texts) {
      StoredBytes bytes(file.path);
      const TokenLayout layout = token_layout(bytes, file.format, token_type_);
      add({std::move(bytes), layout, file.format == Format::raw_tokens});
      continue;
    }
    dropped_a_mark_ = dropped_a_mark_ || read_head(file.path, 3) == kByteOrderMark;
    if (!tokenizer) add(text_as_bytes(file.path));
  }
  if (are_texts && tokenizer) {
    std::vector<std::string> tokens(files.size());
    int64_t bytes = bytes_in_memory_;
    const auto take = [&](const EncodedPiece& piece) {
      check_fits_in_memory(files[piece.file].path.native(),
                           2 * (bytes += std::ssize(piece.tokens)));
      tokens[piece.file] += piece.tokens;
    };
    encode_texts(paths_of(files), *tokenizer, take, verbatim_);
    for (size_t i = 0; i < files.size(); ++i)
      add({{files[i].path, std::move(tokens[i])}, {.width = token_width(*tokenizer)}});
  }
  return starts_.back();
}

// A text that is UTF-8 already stays on the disk.
TokenFile TokenStream::text_as_bytes(const std::filesystem::path& path) const {
  const std::string head = read_head(path);
  if (verbatim_ || encoding_of(head) == kUtf8) {
    const bool skips = !verbatim_ && head.starts_with(kByteOrderMark);
    return {StoredBytes(path), {.offset = skips ? std::ssize(kByteOrderMark) : 0}};
  }
  std::string text;
  for (TextStream stream(path); stream.read(text);)
    check_fits_in_memory(path.native(), 2 * std::ssize(text));
  return {{path, std::move(text)}, {}};
}

void TokenStream::add(TokenFile file) {
  constexpr size_t kMostOpenFiles = 256;
  check_fits_in_memory(file.bytes.name(), bytes_in_memory_ += file.bytes.bytes_in_memory());
  fingerprint_ = file.survey(vocabulary_, fingerprint_);
  starts_.push_back(starts_.back() + file.size());
  if (files_.size() >= kMostOpenFiles) file.bytes.close();
  files_.push_back(std::move(file));
}

void TokenStream::read(int64_t first, std::span<int32_t> out) const {
  size_t file = std::ranges::upper_bound(starts_, first) - starts_.begin() - 1;
  for (; !out.empty(); ++file) {
    const int64_t count = std::min(std::ssize(out), starts_[file + 1] - first);
    files_[file].read(first - starts_[file], out.first(count), vocabulary_);
    out = out.subspan(count);
    first += count;
  }
}

}  // namespace weft
