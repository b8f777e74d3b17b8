// One file, as a text model sees it.
#pragma once

#include "runtime/data/text/text_files.h"

namespace weft {

inline constexpr std::string_view kTextFormats =
    "This model reads plain text, and tokens in .npy, Megatron's, llm.c's or raw .bin files. The "
    "task next-token also reads records in JSON Lines, JSON, CSV, TSV or Parquet.";

inline bool holds_tokens(Format format) {
  return format == Format::llm_c || format == Format::megatron || format == Format::npy ||
         format == Format::raw_tokens;
}

inline bool holds_records(Format format) {
  return format == Format::csv || format == Format::json_records || format == Format::parquet ||
         format == Format::records;
}

struct Candidate : TextFile {
  std::string unusable;  // What it is, if it is neither text nor tokens.
  std::string error;     // If it cannot even be recognized.
  int64_t bytes = 0;
};

Candidate examine(const std::filesystem::path& path, const TextSearch& search);

// Such as README.txt, License-CC.txt or a tokenizer's merges.txt, but not license_to_sail.txt.
bool is_paperwork(const std::filesystem::path& path);

// Says what it is, and what to do.
[[noreturn]] void refuse_file(const Candidate& file, const TextSearch& search);

}  // namespace weft
