// Memory that the ranks of one host share. Cluster::share makes it.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>

namespace weft {

class SharedMemory {
 public:
  SharedMemory() = default;
  // Maps the first `bytes` of an open file, or new memory if `descriptor` is -1.
  SharedMemory(int descriptor, int64_t bytes);

  std::byte* data() const { return mapping_.get(); }
  int64_t size() const { return mapping_ ? mapping_.get_deleter().bytes : 0; }
  std::span<std::byte> bytes() const { return {data(), static_cast<size_t>(size())}; }

 private:
  struct Unmap {
    int64_t bytes;
    void operator()(std::byte* address) const;
  };
  std::unique_ptr<std::byte, Unmap> mapping_;
};

}  // namespace weft
