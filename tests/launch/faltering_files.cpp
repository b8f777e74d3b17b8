// For LD_PRELOAD: opening a path that ends in $FALTER_PATH fails with $FALTER_ERRNO, the first
// $FALTER_TIMES times in each process.
#include <dirent.h>
#include <dlfcn.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <atomic>
#include <cerrno>
#include <cstdlib>
#include <string_view>

namespace {

constexpr int kWorkingFolder = -100;  // AT_FDCWD. Its header would declare these with an ellipsis.

bool falters(std::string_view path) {
  static std::atomic<int> times = 0;
  const char* end = std::getenv("FALTER_PATH");
  if (end == nullptr || !path.ends_with(end) || times++ >= std::atoi(std::getenv("FALTER_TIMES")))
    return false;
  errno = std::atoi(std::getenv("FALTER_ERRNO"));
  return true;
}

}  // namespace

extern "C" {

int openat(int folder, const char* path, int flags, int mode) {
  return falters(path) ? -1 : static_cast<int>(syscall(SYS_openat, folder, path, flags, mode));
}

int open(const char* path, int flags, int mode) {
  return openat(kWorkingFolder, path, flags, mode);
}

DIR* opendir(const char* name) {
  static const auto kReal = reinterpret_cast<decltype(&opendir)>(dlsym(RTLD_NEXT, "opendir"));
  return falters(name) ? nullptr : kReal(name);
}
}
