#include "runtime/cluster/hearing.h"

#include <algorithm>
#include <cstdlib>
#include <numeric>
#include <utility>

#include "layouts/messages.h"
#include "layouts/status.h"
#include "runtime/cluster/liveness.h"

namespace weft {
namespace {

// The ranks' own watchdog says more about a silent one, so it speaks first.
constexpr double kAfterWatchdog = 0.5;
// Starting a program on a busy host takes some seconds.
constexpr double kShortestStart = 10;
// For the last output to arrive, and for mpirun to tidy up.
constexpr double kLeaving = 5;

}  // namespace

void Hearing::hear(const News& news) {
  if (news.rank < 0 || news.rank >= ranks_) return;
  heard_[news.rank] = {news.host, now_};
  char* rest = nullptr;
  const double number = std::strtod(news.text.c_str(), &rest);
  if (news.kind == News::beat && news.rank == 0 && number > 0) {
    timeout_ = number;
    const int64_t moves = std::strtoll(rest, nullptr, 10);
    if (std::exchange(moves_, moves) != moves) moved_at_ = now_;
  }
  if (news.kind == News::began) ending_.folder = news.text;
  if (news.kind == News::saved) ending_.saved_step = static_cast<int64_t>(number);
  if (news.kind != News::ending || has_verdict_) return;
  has_verdict_ = true;
  verdict_at_ = now_;
  ending_.status = static_cast<int>(number);
  ending_.cause = *rest == ' ' ? rest + 1 : rest;
}

void Hearing::pass(double seconds) { now_ += seconds; }

bool Hearing::is_over() const {
  return has_verdict_ && (ending_.status == kRetryStatus || now_ - verdict_at_ >= kLeaving);
}

std::optional<std::string> Hearing::find_silence() const {
  if (has_verdict_) return std::nullopt;
  if (const double limit = std::max(timeout_, kShortestStart);
      std::ssize(heard_) < ranks_ && now_ >= limit) {
    return fmt::format("only {} of {} ranks started within {:g} s", heard_.size(), ranks_, limit);
  }
  if (ranks_ == 1 && moves_ > 0 && now_ - moved_at_ >= stall_seconds(timeout_))
    return fmt::format("the rank has not moved for {:.0f} s", stall_seconds(timeout_));
  const double limit = std::max(timeout_, 1.0) + kAfterWatchdog;
  const auto silent_for = [&](double seconds) {
    std::vector<Record> records;
    for (const auto& [rank, heard] : heard_) {
      if (now_ - heard.at >= seconds)
        records.push_back({fmt::format("rank {} on {}", rank, heard.host)});
    }
    return records;
  };
  if (silent_for(limit).empty()) return std::nullopt;
  // Ranks that were lost together fell silent up to a beat apart.
  const std::vector<Record> lost = silent_for(limit / 2);
  std::vector<int> all(lost.size());
  std::iota(all.begin(), all.end(), 0);
  return fmt::format("no answer from {} for {:.1f} s: frozen, dead or cut off",
                     list_ranks(lost, all), limit);
}

}  // namespace weft
