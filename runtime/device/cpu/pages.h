// Zeroed memory from the operating system, in huge pages where it has them.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>

namespace weft {

class Pages {
 public:
  Pages() = default;
  explicit Pages(int64_t bytes);

  std::byte* data() const { return bytes_.data(); }
  int64_t size() const { return std::ssize(bytes_); }
  std::span<std::byte> bytes() const { return bytes_; }

 private:
  struct Unmap {
    size_t bytes;
    void operator()(void* start) const;
  };

  std::unique_ptr<void, Unmap> mapping_;
  std::span<std::byte> bytes_;
};

}  // namespace weft
