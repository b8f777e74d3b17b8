// One of NumPy's .npy files, mapped. Its first dimension counts examples.
#pragma once

#include <filesystem>
#include <span>
#include <string>
#include <vector>

#include "runtime/files/watched_file.h"

namespace weft {

inline constexpr int64_t kMaxNpyHeaderBytes = 4096;

struct NpyHeader {
  std::vector<int64_t> shape;
  char kind = 0;  // NumPy's b, i, u or f.
  int width = 0;
  bool big_endian = false;
  bool fortran_order = false;
  int64_t values_at = 0;
};

// From the start of the file `name`. Refuses all but plain numbers.
NpyHeader parse_npy_header(std::string_view bytes, const std::string& name);

class NpyFile {
 public:
  // Takes booleans, integers and floats of up to 8 bytes, in either byte order, and in C's or
  // Fortran's order. Refuses anything else by name, and a file whose size is not its header's.
  explicit NpyFile(const std::filesystem::path& path);

  const std::string& name() const { return name_; }
  int64_t examples() const { return header_.shape[0]; }
  // Without the first dimension.
  std::vector<int64_t> example_shape() const {
    return {header_.shape.begin() + 1, header_.shape.end()};
  }

  // One example's elements from `first` on, row-major. Both refuse a value that the type cannot
  // hold.
  void read(int64_t example, std::span<float> out, int64_t first = 0) const;
  void read(int64_t example, std::span<int32_t> out, int64_t first = 0) const;
  // A hash of stretches from all over the file.
  uint64_t digest(uint64_t seed) const;

 private:
  std::string_view values() const { return file_.bytes().substr(header_.values_at); }
  int64_t example_elements() const;
  double value_at(std::string_view values, int64_t example, int64_t element,
                  int64_t elements) const;

  std::string name_;
  WatchedFile file_;
  NpyHeader header_;
};

}  // namespace weft
