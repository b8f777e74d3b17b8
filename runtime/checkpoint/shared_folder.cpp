#include "runtime/checkpoint/shared_folder.h"

#include <fcntl.h>
#include <linux/magic.h>
#include <sys/vfs.h>

#include <chrono>
#include <random>
#include <thread>

#include "layouts/messages.h"
#include "runtime/cluster/descriptor.h"
#include "runtime/files/files.h"

namespace weft {
namespace {

namespace fs = std::filesystem;

// Whether the nearest folder that exists, on the way up from `path`, is on a file system whose
// clients may keep stale answers.
bool caches_names(fs::path path) {
  constexpr uint32_t kFuse = 0x65735546, kCifs = 0xFF534D42, kSmb2 = 0xFE534D42;
  struct statfs system {};
  for (path = fs::absolute(path); statfs(path.c_str(), &system) != 0; path = path.parent_path()) {
    if (!path.has_relative_path()) return false;
  }
  const auto type = static_cast<uint32_t>(system.f_type);
  return type == NFS_SUPER_MAGIC || type == kFuse || type == kCifs || type == kSmb2;
}

bool appears(const fs::path& file) {
  using namespace std::chrono_literals;
  // Where asking again does not help, as when NFS is mounted with `nocto`, the memory runs out.
  const auto deadline = std::chrono::steady_clock::now() + (caches_names(file) ? 70s : 3s);
  for (std::error_code ignored; !fs::exists(file, ignored); forget_missing_names(file)) {
    if (std::chrono::steady_clock::now() > deadline) return false;
    std::this_thread::sleep_for(50ms);
  }
  return true;
}

}  // namespace

void forget_missing_names(const fs::path& path) {
  fs::path folder;
  for (const fs::path& name : fs::absolute(path).parent_path()) {
    // Opening is what asks: NFS calls this close-to-open consistency.
    const Descriptor opened(open((folder /= name).c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC));
  }
}

void require_shared(Cluster& cluster, const fs::path& folder) {
  const fs::path probe =
      folder / cluster.broadcast(fmt::format(".probe-{:08x}", std::random_device()()));
  cluster.together([&] {
    if (cluster.rank() == 0) AtomicFile(probe).commit();
  });
  const bool seen = appears(probe);
  cluster.barrier();
  std::error_code ignored;
  if (cluster.rank() == 0) fs::remove(probe, ignored);
  cluster.together([&] {
    if (seen) return;
    refuse(
        "This rank does not see the folder {} of {}, so its shards of a checkpoint would be lost. "
        "Put --out on a shared file system.",
        folder.string(), cluster.name_of(0));
  });
}

}  // namespace weft
