#include "runtime/data/skipped_examples.h"

#include <nlohmann/json.hpp>

#include "layouts/messages.h"
#include "runtime/files/files.h"

namespace weft {

void SkippedExamples::add(Split split, int64_t index, const std::string& reason, bool speaks) {
  if (!known_.emplace(split, index).second) return;
  if (reasons_.size() < kMostNamed) reasons_.push_back(reason);
  if (!speaks || known_.size() > kMostNamed + 1) return;
  if (known_.size() > kMostNamed) {
    fmt::print(stderr, "weft: warning: further bad examples are counted, but not named\n");
  } else {
    fmt::print(stderr, "weft: warning: skipping {} example {}: {}\n",
               split == Split::train ? "training" : "test", index, reason);
  }
}

std::string SkippedExamples::encode() const {
  return std::string(
      bytes_of(nlohmann::json::to_msgpack({{"known", known_}, {"reasons", reasons_}})));
}

SkippedExamples SkippedExamples::decode(const std::string& bytes) {
  const nlohmann::json json = nlohmann::json::from_msgpack(bytes);
  SkippedExamples skipped;
  json.at("known").get_to(skipped.known_);
  json.at("reasons").get_to(skipped.reasons_);
  return skipped;
}

}  // namespace weft
