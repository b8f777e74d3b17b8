// The "normalizer" of a tokenizer.json, which rewrites a text before it is cut into words.
#pragma once

#include <functional>
#include <nlohmann/json_fwd.hpp>
#include <string>
#include <string_view>
#include <vector>

namespace weft {

class TextNormalizer {
 public:
  TextNormalizer(const nlohmann::json& section, const std::string& name);

  std::string normalize(std::string_view text) const;

 private:
  std::vector<std::function<std::string(std::string_view)>> steps_;
};

}  // namespace weft
