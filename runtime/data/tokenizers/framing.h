// The "post_processor" of a tokenizer.json: the special tokens that go around a text.
#pragma once

#include <cstdint>
#include <nlohmann/json_fwd.hpp>
#include <string>
#include <vector>

namespace weft {

struct TokenFraming {
  std::vector<int32_t> before;
  std::vector<int32_t> after;
};

TokenFraming read_framing(const nlohmann::json& section, const std::string& name);

}  // namespace weft
