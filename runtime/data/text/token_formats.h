// Where the tokens lie in each format of token file, and how wide they are.
#pragma once

#include <string>
#include <string_view>

#include "runtime/data/text/stored_bytes.h"
#include "runtime/files/format.h"

namespace weft {

struct TokenLayout {
  int64_t offset = 0;  // The tokens go from here to the end.
  int width = 1;
  bool is_signed = false;
  bool big_endian = false;
};

// Refuses a file that disagrees with its header or index. `token_type` is --token-type, or empty.
TokenLayout token_layout(const StoredBytes& bytes, Format format, std::string_view token_type);

// Empty for a .npy file with this start that is a list of integers, and otherwise what it is.
std::string why_no_tokens(std::string_view npy_head, const std::string& name);

// The header of llm.c's format, for tokens of 2 or 4 bytes.
std::string llm_c_header(int width, int32_t tokens);

}  // namespace weft
