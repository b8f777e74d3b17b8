#include "runtime/device/cpu/pages.h"

#include <sys/mman.h>

#include <cerrno>
#include <cstring>

#include "layouts/messages.h"

namespace weft {

Pages::Pages(int64_t bytes) {
  constexpr size_t kHugePage = 2 << 20;
  // A huge page is resident as a whole, which is too much for a small block.
  const bool huge = bytes >= kHugePage / 8;
  const size_t used = (bytes / kHugePage + 1) * kHugePage;
  size_t mapped = used + kHugePage;
  void* start = mmap(nullptr, mapped, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (start == MAP_FAILED) {
    fail("Cannot allocate {} of memory: {}.", format_bytes(bytes), std::strerror(errno));
  }
  mapping_ = {start, Unmap{mapped}};
  bytes_ = {static_cast<std::byte*>(std::align(kHugePage, used, start, mapped)),
            static_cast<size_t>(bytes)};
  // This is advice: without huge pages, everything still works.
  static_cast<void>(madvise(data(), used, huge ? MADV_HUGEPAGE : MADV_NOHUGEPAGE));
}

void Pages::Unmap::operator()(void* start) const { munmap(start, bytes); }

}  // namespace weft
