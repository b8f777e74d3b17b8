// A wait for the GPU or for NCCL. The host never blocks in either, so that it can give up.
#pragma once

#include <algorithm>
#include <chrono>
#include <string>
#include <thread>

#include "layouts/messages.h"
#include "layouts/status.h"
#include "runtime/cluster/peers.h"

namespace weft::cuda {

class Patience {
 public:
  // An empty `what` waits for this rank's own GPU, which may take as long as it likes.
  Patience(Peers& peers, std::string_view what, double seconds)
      : peers_(peers), what_(what), seconds_(seconds) {
    if (!what_.empty()) peers_.waiting_for(what_);
  }
  ~Patience() {
    if (!what_.empty()) peers_.waiting_for("");
  }
  Patience(const Patience&) = delete;
  Patience& operator=(const Patience&) = delete;

  // Between two polls. Throws once the time is up.
  void pause() const {
    using namespace std::chrono_literals;
    const Clock::duration waited = Clock::now() - start_;
    if (!what_.empty() && waited > std::chrono::duration<double>(seconds_)) {
      throw StatusError(
          lost_status(),
          fmt::format("waited {:g} s for {}. Another rank is stuck, or NCCL cannot reach it; "
                      "NCCL_DEBUG=INFO shows which network it uses",
                      seconds_, what_));
    }
    if (waited < 500us) return std::this_thread::yield();
    std::this_thread::sleep_for(std::min<Clock::duration>(waited / 64, 2ms));
  }

 private:
  using Clock = std::chrono::steady_clock;

  Peers& peers_;
  std::string_view what_;
  double seconds_;
  Clock::time_point start_ = Clock::now();
};

}  // namespace weft::cuda
