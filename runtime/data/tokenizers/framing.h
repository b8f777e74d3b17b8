// The "post_processor" of a tokenizer.json: the special tokens that go around a text.
#pragma once

#include <cstdint>
#include <nlohmann/json_fwd.hpp>
#include <string>
#include <vector>

namespace weft {

struct Framing {
  std::vector<int32_t> before;
  std::vector<int32_t> after;
};

Framing read_framing(const nlohmann::json& section, const std::string& name);

}  // namespace weft
