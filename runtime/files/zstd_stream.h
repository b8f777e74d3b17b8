// Unpacks a file of zstd, for InputStream.
#pragma once

#include "runtime/files/files.h"

struct ZSTD_DCtx_s;

namespace weft {

class ZstdStream {
 public:
  static bool is_zstd(const InputFile& file);

  // `file` must outlive it.
  explicit ZstdStream(const InputFile& file);

  // Gives fewer bytes than asked for only at the end.
  int64_t read(void* out, int64_t bytes);
  // How many of the file's own bytes have been read.
  int64_t position() const { return position_; }

 private:
  const InputFile& file_;
  std::unique_ptr<ZSTD_DCtx_s, size_t (*)(ZSTD_DCtx_s*)> context_;
  std::string packed_;
  size_t used_ = 0;  // Of `packed_`.
  int64_t position_ = 0;
  bool within_frame_ = false;
};

}  // namespace weft
