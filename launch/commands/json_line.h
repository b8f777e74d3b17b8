// Prints what a command gives for --json.
#pragma once

#include <fmt/format.h>

#include <nlohmann/json.hpp>

namespace weft {

using Json = nlohmann::ordered_json;

// File names and texts need not be valid UTF-8.
inline void print_json(const Json& json) {
  fmt::print("{}\n", json.dump(-1, ' ', false, Json::error_handler_t::replace));
}

}  // namespace weft
