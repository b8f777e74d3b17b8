// The examples that --skip-bad-examples has given the weight 0, each counted once.
#pragma once

#include <set>
#include <string>

#include "runtime/data/dataset.h"

namespace weft {

class SkippedExamples {
 public:
  static constexpr size_t kMostNamed = 100;

  // `speaks` names a new one on stderr.
  void add(Split split, int64_t index, const std::string& reason, bool speaks);
  int64_t count() const { return std::ssize(known_); }
  // Of the first kMostNamed.
  const Names& reasons() const { return reasons_; }

  // For a checkpoint's notes, and back.
  std::string encode() const;
  static SkippedExamples decode(const std::string& bytes);

 private:
  std::set<std::pair<Split, int64_t>> known_;
  Names reasons_;
};

}  // namespace weft
