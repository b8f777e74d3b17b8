// Helpers for messages, which every folder uses.
#pragma once

#include <fmt/format.h>

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "layouts/error.h"

namespace weft {

// Throws InputError.
template <class... Args>
[[noreturn]] void refuse(fmt::format_string<Args...> format, Args&&... args) {
  throw InputError(fmt::format(format, std::forward<Args>(args)...));
}

// Throws Error.
template <class... Args>
[[noreturn]] void fail(fmt::format_string<Args...> format, Args&&... args) {
  throw Error(fmt::format(format, std::forward<Args>(args)...));
}

std::string join(const std::vector<std::string>& words, std::string_view separator = ", ");

// "Did you mean 'batch'? Choose from: batch, hidden." for a word that is not among `known`.
std::string suggest(std::string_view word, const std::vector<std::string>& known);

// "1.5 GB", in powers of 1000.
std::string format_bytes(int64_t bytes);

// "431,080".
std::string format_count(int64_t count);

}  // namespace weft
