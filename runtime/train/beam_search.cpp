#include "runtime/train/beam_search.h"

#include <algorithm>
#include <cmath>
#include <functional>
#include <tuple>

namespace weft {

// At the start all rows hold the same text, and only the first counts.
BeamSearch::BeamSearch(int64_t beams, std::vector<int32_t> end_tokens, int64_t most_tokens)
    : beams_(beams),
      end_tokens_(std::move(end_tokens)),
      most_tokens_(most_tokens),
      running_(beams, {-INFINITY}) {
  running_[0].score = 0;
}

// Enough that the beams stay full even if each of them ends in every way.
std::vector<BeamSearch::Continuation> BeamSearch::best_continuations(
    std::span<const float> logits) const {
  const size_t vocab = logits.size() / beams_;
  std::vector<Continuation> all;
  all.reserve(logits.size());
  for (int32_t beam = 0; beam < beams_; ++beam) {
    const std::span<const float> own = logits.subspan(beam * vocab, vocab);
    const double peak = std::ranges::max(own);
    double total = 0;
    for (const float logit : own) total += std::exp(logit - peak);
    const double base = running_[beam].score - peak - std::log(total);
    for (int32_t token = 0; token < vocab; ++token) all.push_back({base + own[token], beam, token});
  }
  const auto kept = static_cast<int64_t>(std::min(all.size(), beams_ * (end_tokens_.size() + 1)));
  std::partial_sort(all.begin(), all.begin() + kept, all.end(), [](const auto& a, const auto& b) {
    return std::tie(b.score, a.parent, a.token) < std::tie(a.score, b.parent, b.token);
  });
  all.resize(kept);
  return all;
}

void BeamSearch::finish(Text text) {
  text.score /= static_cast<double>(text.tokens.size());
  const auto place = std::ranges::upper_bound(finished_, text.score, std::greater(), &Text::score);
  finished_.insert(place, std::move(text));
  if (finished_.size() > beams_) finished_.pop_back();
}

NextTokens BeamSearch::step(std::span<const float> logits) {
  const std::vector<Continuation> best = best_continuations(logits);
  const size_t length = running_[0].tokens.size() + 1;
  std::vector<Text> running;
  NextTokens next;
  for (size_t rank = 0; rank < best.size() && running.size() < beams_; ++rank) {
    const auto [score, parent, token] = best[rank];
    Text text{score, running_[parent].tokens};
    text.tokens.push_back(token);
    if (length == most_tokens_ || std::ranges::count(end_tokens_, token) > 0) {
      if (rank < beams_) finish(std::move(text));
      continue;
    }
    running.push_back(std::move(text));
    next.tokens.push_back(token);
    next.parents.push_back(parent);
  }
  running_ = std::move(running);
  if (running_.size() < beams_) return {};
  const bool may_improve = finished_.size() < beams_ ||
                           running_[0].score / static_cast<double>(length) > finished_.back().score;
  return may_improve ? next : NextTokens();
}

}  // namespace weft
