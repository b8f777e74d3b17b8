#include "runtime/cluster/shared_memory.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include <random>

#include "layouts/messages.h"
#include "runtime/cluster/cluster.h"
#include "runtime/cluster/descriptor.h"
#include "runtime/cluster/resources.h"

namespace weft {
namespace {

constexpr int kOpenFlags = O_RDWR | O_CLOEXEC;

std::string identity(const Descriptor& file) {
  struct stat status {};
  if (!file || fstat(file.get(), &status) != 0) return "";
  return fmt::format("{}:{}", status.st_dev, status.st_ino);
}

std::string from_first_local_rank(Cluster& cluster, const std::string& mine) {
  return cluster.all_gather(mine)[cluster.rank() - cluster.local_rank()];
}

// A file without a name, which the size of /dev/shm does not limit. The other ranks reach it
// through /proc, unless each is in a container of its own: then no rank gets one.
Descriptor open_unnamed(Cluster& cluster) {
  Descriptor file(cluster.local_rank() == 0 ? memfd_create("weft", MFD_CLOEXEC) : -1);
  const std::string path =
      from_first_local_rank(cluster, fmt::format("/proc/{}/fd/{}", getpid(), file.get()));
  const std::string wanted = from_first_local_rank(cluster, identity(file));
  // In another PID namespace the path may lead to any file, so look before opening it.
  if (!file && !wanted.empty() && identity(Descriptor(open(path.c_str(), O_PATH))) == wanted) {
    file = Descriptor(open(path.c_str(), kOpenFlags));
  }
  return cluster.any(!file) ? Descriptor() : std::move(file);
}

// A file in /dev/shm that loses its name while it is still empty.
Descriptor open_named(Cluster& cluster) {
  const bool first = cluster.local_rank() == 0;
  std::random_device random;
  const std::string name =
      from_first_local_rank(cluster, fmt::format("/weft-{:08x}{:08x}", random(), random()));
  Descriptor file(first ? shm_open(name.c_str(), kOpenFlags | O_CREAT | O_EXCL, 0600) : -1);
  int code = errno;
  cluster.barrier();
  if (!first) {
    file = Descriptor(shm_open(name.c_str(), kOpenFlags, 0));
    code = errno;
  }
  cluster.barrier();
  if (first) shm_unlink(name.c_str());
  cluster.together([&] {
    if (!file) {
      fail("cannot open shared memory in /dev/shm: {}. The ranks of a host must share that folder.",
           describe_errno(code));
    }
  });
  return file;
}

void require_memory(int64_t bytes) {
  const int64_t available = available_memory();
  if (bytes > available) {
    fail(
        "cannot get {} of shared memory: only {} of memory is free. Ask for more, or use a "
        "smaller batch or data set.",
        format_bytes(bytes), format_bytes(available));
  }
}

// Takes the pages now, since a page that is missing later is a SIGBUS.
void allocate(const Descriptor& file, int64_t bytes) {
  require_memory(bytes);
  int code = EINTR;
  while (code == EINTR) code = posix_fallocate(file.get(), 0, bytes);
  if (code != 0) {
    fail(
        "cannot get {} of shared memory: {}. Enlarge /dev/shm (Docker: --shm-size; Kubernetes: "
        "an emptyDir with medium Memory).",
        format_bytes(bytes), describe_errno(code));
  }
}

}  // namespace

SharedMemory::SharedMemory(int descriptor, int64_t bytes) {
  if (bytes == 0) return;
  const int flags = descriptor < 0 ? MAP_PRIVATE | MAP_ANONYMOUS : MAP_SHARED;
  void* address = mmap(nullptr, bytes, PROT_READ | PROT_WRITE, flags, descriptor, 0);
  if (address == MAP_FAILED) fail("cannot map {}: {}", format_bytes(bytes), describe_errno());
  mapping_ = {static_cast<std::byte*>(address), Unmap{bytes}};
}

void SharedMemory::Unmap::operator()(std::byte* address) const { munmap(address, bytes); }

SharedMemory Cluster::share(int64_t bytes) {
  if (size() == 1) {
    require_memory(bytes);
    return {-1, bytes};
  }
  Descriptor file = open_unnamed(*this);
  if (!file) file = open_named(*this);
  SharedMemory memory;
  together([&] {
    if (local_rank() == 0 && bytes > 0) allocate(file, bytes);
    memory = SharedMemory(file.get(), bytes);
  });
  return memory;
}

}  // namespace weft
