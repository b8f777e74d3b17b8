// One of NumPy's .npy files, mapped. Its first dimension counts examples.
#pragma once

#include <filesystem>
#include <span>
#include <string>
#include <vector>

#include "runtime/files/files.h"

namespace weft {

class NpyFile {
 public:
  // Takes booleans, integers and floats of up to 8 bytes, in either byte order, and in C's or
  // Fortran's order. Refuses anything else by name, and a file whose size is not its header's.
  explicit NpyFile(const std::filesystem::path& path);

  const std::string& name() const { return name_; }
  int64_t examples() const { return shape_[0]; }
  // Without the first dimension.
  std::vector<int64_t> example_shape() const { return {shape_.begin() + 1, shape_.end()}; }

  // One example, row-major. Both refuse a value that the type cannot hold.
  void read(int64_t example, std::span<float> out) const;
  void read(int64_t example, std::span<int32_t> out) const;

 private:
  void parse_header(std::string_view header);
  double value_at(int64_t example, int64_t element, int64_t elements) const;

  std::string name_;
  MappedFile file_;
  std::string_view values_;
  std::vector<int64_t> shape_;
  char kind_ = 0;  // NumPy's b, i, u or f.
  int width_ = 0;
  bool big_endian_ = false;
  bool fortran_order_ = false;
};

}  // namespace weft
