#include "runtime/files/cache_lock.h"

#include <fcntl.h>
#include <sys/file.h>

#include "layouts/messages.h"

namespace weft {

Descriptor lock_cache_folder(const std::filesystem::path& folder, std::string_view work) {
  std::error_code error;
  std::filesystem::create_directories(folder, error);
  Descriptor lock(open((folder / ".lock").c_str(), O_RDWR | O_CREAT | O_CLOEXEC, 0666));
  if (lock.get() < 0) {
    refuse("cannot write to the cache {}: {}. Set WEFT_CACHE_DIR to another folder",
           folder.string(),
           (error ? error : std::error_code(errno, std::generic_category())).message());
  }
  if (flock(lock.get(), LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK) {
    fmt::print(stderr, "Waiting for another process that {} into {}\n", work, folder.string());
    while (flock(lock.get(), LOCK_EX) != 0 && errno == EINTR) {
    }
  }
  // What a killed process left. With the lock held, nobody is writing these.
  for (const auto& entry : std::filesystem::directory_iterator(folder, error)) {
    if (entry.path().extension() == ".partial") std::filesystem::remove(entry.path(), error);
  }
  return lock;
}

}  // namespace weft
