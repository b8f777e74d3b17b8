// Shows on standard error how far a long piece of work has come.
#pragma once

#include <chrono>
#include <string>
#include <string_view>

namespace weft {

// One line that is redrawn on a terminal. A log gets a line for each tenth, or every minute. Work
// that ends within a moment shows nothing.
class ProgressBar {
 public:
  // `done` is the line's first word, such as "tokenized". `unit` is what is counted: "tokens".
  ProgressBar(std::string done, std::string unit);
  ~ProgressBar();
  ProgressBar(const ProgressBar&) = delete;
  ProgressBar& operator=(const ProgressBar&) = delete;

  // `share` goes from 0 to 1.
  void show(double share, int64_t count);

 private:
  using Clock = std::chrono::steady_clock;

  std::string done_;
  std::string unit_;
  bool terminal_;
  Clock::time_point start_ = Clock::now();
  Clock::time_point shown_ = start_;
  int tenths_ = 0;
};

}  // namespace weft
