#include "runtime/cluster/lasting_output.h"

#include <unistd.h>

#include <csignal>
#include <cstdio>

#include "layouts/messages.h"
#include "runtime/cluster/relay.h"

namespace weft {
namespace {

template <int kDescriptor>
std::FILE* lasting_stream(int buffering) {
  const auto write = [](void* /*cookie*/, const char* bytes, size_t count) {
    write_or_drop(kDescriptor, {bytes, count});
    return static_cast<ssize_t>(count);
  };
  std::FILE* stream = fopencookie(nullptr, "w", {.write = write});
  if (stream == nullptr) fail("cannot open a stream: {}", describe_errno());
  std::setvbuf(stream, nullptr, buffering, BUFSIZ);
  return stream;
}

}  // namespace

// Without SIGPIPE a write still fails, and printing throws. So the streams themselves are replaced,
// as the GNU C library allows.
void outlive_output() {
  // Unlike SIG_IGN, a handler is not handed on to other programs.
  std::signal(SIGPIPE, [](int /*signal*/) {});
  std::fflush(nullptr);
  stdout = lasting_stream<STDOUT_FILENO>(_IOLBF);
  stderr = lasting_stream<STDERR_FILENO>(_IONBF);
}

}  // namespace weft
