#include "runtime/files/file_errors.h"

#include <chrono>
#include <system_error>
#include <thread>

#include "layouts/messages.h"
#include "layouts/status.h"

namespace weft {

int system_cause_of(const std::exception& error) {
  if (const auto* cause = dynamic_cast<const SystemCause*>(&error)) return cause->code;
  const auto* system = dynamic_cast<const std::system_error*>(&error);
  return system != nullptr ? system->code().value() : 0;
}

void patiently(const std::function<void()>& work, Denial denial) {
  constexpr int kTries = 6;
  std::chrono::milliseconds pause(100);
  for (int tries = 1;; ++tries, pause *= 2) {
    try {
      return work();
    } catch (const std::exception& error) {
      const int code = system_cause_of(error);
      const bool may_pass = code == ESTALE || code == EIO || code == ETIMEDOUT ||
                            (code == EACCES && denial == Denial::passes);
      if (!may_pass) throw;
      if (tries == kTries)
        throw StatusError(kRetryStatus, fmt::format("{} (tried {} times)", error.what(), kTries));
    }
    std::this_thread::sleep_for(pause);
  }
}

}  // namespace weft
