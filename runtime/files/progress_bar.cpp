#include "runtime/files/progress_bar.h"

#include <algorithm>

#include "layouts/messages.h"
#include "runtime/cluster/relaunch.h"

namespace weft {

ProgressBar::ProgressBar(std::string done, std::string unit)
    : done_(std::move(done)), unit_(std::move(unit)), terminal_(output_is_terminal()) {}

ProgressBar::~ProgressBar() {
  if (terminal_ && shown_ != start_) std::fputs("\x1B[K", stderr);
}

void ProgressBar::show(double share, int64_t count) {
  using Seconds = std::chrono::duration<double>;
  share = std::clamp(share, 1e-9, 1.0);
  const int tenths = static_cast<int>(10 * share);
  const double wait = terminal_ ? 0.2 : tenths > tenths_ ? 0.5 : 60;
  if (Seconds(Clock::now() - shown_).count() < wait) return;
  shown_ = Clock::now();
  tenths_ = tenths;
  const double seconds = Seconds(shown_ - start_).count();
  const std::string line =
      fmt::format("{} {:.0f}%, {} {}, {:.1f} million a second, {:.0f} s left", done_, 100 * share,
                  format_count(count), unit_, static_cast<double>(count) / seconds / 1e6,
                  seconds * (1 - share) / share);
  if (terminal_) {
    fmt::print(stderr, "[{:<10}] {}\x1B[K\r", std::string(tenths, '#'), line);
  } else {
    fmt::print(stderr, "{}\n", line);
  }
}

}  // namespace weft
