// Beam search as in transformers with its defaults: a text's score is its log probability over its
// length, and the search ends when the best running text scores no better than all finished ones.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

namespace weft {

// How the rows of a generator go on. With no tokens, they do not.
struct NextTokens {
  std::vector<int32_t> tokens;
  std::vector<int32_t> parents = {};  // The row that each continues. Empty for its own.
};

class BeamSearch {
 public:
  BeamSearch(int64_t beams, std::vector<int32_t> end_tokens, int64_t most_tokens);

  // Takes the logits of all running texts, one after the other.
  NextTokens step(std::span<const float> logits);
  // With its end token, if it has one.
  const std::vector<int32_t>& best() const { return finished_.at(0).tokens; }

 private:
  struct Text {
    double score;
    std::vector<int32_t> tokens = {};
  };
  struct Continuation {
    double score;
    int32_t parent;
    int32_t token;
  };

  std::vector<Continuation> best_continuations(std::span<const float> logits) const;
  void finish(Text text);

  size_t beams_;
  std::vector<int32_t> end_tokens_;
  size_t most_tokens_;
  std::vector<Text> running_;   // Their scores are log probabilities. The best is first.
  std::vector<Text> finished_;  // Theirs are divided by their lengths. Likewise.
};

}  // namespace weft
