#include "runtime/report/progress.h"

#include <fmt/format.h>

#include <cstdio>

namespace weft {

void Progress::show(int64_t step, double loss) {
  const double pause = terminal_ ? 0.1 : 5;
  if (step != first_ && step != last_ && since_shown_.seconds() < pause) return;
  since_shown_.lap();
  const auto left =
      static_cast<int64_t>(since_start_.seconds() / (step - first_ + 1) * (last_ - step));
  std::string line = fmt::format("step {}/{}  loss {:.4f}", step, last_, loss);
  if (step != first_ && step != last_)
    line += fmt::format("  {}:{:02}:{:02} left", left / 3600, left / 60 % 60, left % 60);
  if (!terminal_ || step == last_) return say(line);
  constexpr int64_t kWidth = 24;
  const int64_t filled = kWidth * step / last_;
  fmt::print("\r[{}{}] {}\033[K", std::string(filled, '='), std::string(kWidth - filled, ' '),
             line);
  std::fflush(stdout);
  drawn_ = true;
}

void Progress::say(const std::string& line) {
  clear();
  fmt::print("{}\n", line);
  std::fflush(stdout);
}

void Progress::clear() {
  if (std::exchange(drawn_, false)) std::fputs("\r\033[K", stdout);
}

}  // namespace weft
