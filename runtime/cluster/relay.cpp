#include "runtime/cluster/relay.h"

#include <poll.h>

#include <filesystem>

namespace weft {

void write_or_drop(int destination, std::string_view bytes) {
  while (!bytes.empty()) {
    pollfd ready{destination, POLLOUT};
    poll(&ready, 1, -1);
    const ssize_t written = write(destination, bytes.data(), bytes.size());
    if (written < 0 && errno != EINTR && errno != EAGAIN) return;
    if (written > 0) bytes.remove_prefix(written);
  }
}

Relay::Relay(int destination, Filter filter) : filter_(std::move(filter)) {
  thread_ = std::thread(&Relay::copy_to, this, destination);
}

std::string Relay::path() const {
  return std::filesystem::canonical("/proc/self") / "fd" / std::to_string(pipe_.inlet.get());
}

bool Relay::finish() {
  finishing_ = true;
  pipe_.inlet = Descriptor();
  if (thread_.joinable()) thread_.join();
  return used_;
}

// The pipe ends when its last writer closes it. A frozen one never does, hence `finishing_`.
void Relay::copy_to(int destination) {
  constexpr int kPatienceMs = 200;
  char bytes[1 << 16];
  for (;;) {
    const bool last_look = finishing_;
    pollfd ready{pipe_.outlet.get(), POLLIN};
    if (poll(&ready, 1, kPatienceMs) <= 0) {
      if (last_look) return;
      continue;
    }
    const ssize_t count = read(pipe_.outlet.get(), bytes, sizeof bytes);
    if (count <= 0) return;
    std::string text(bytes, count);
    if (filter_) text = filter_(text);
    if (text.empty()) continue;
    used_ = writing_ = true;
    write_or_drop(destination, text);
    writing_ = false;
  }
}

}  // namespace weft
