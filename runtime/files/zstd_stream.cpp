#include "runtime/files/zstd_stream.h"

#include <zstd.h>

#include <algorithm>

#include "layouts/messages.h"

namespace weft {

bool ZstdStream::is_zstd(const InputFile& file) {
  uint32_t magic = 0;
  if (file.size() >= 4) file.read(0, &magic, 4);
  // pzstd starts its files with a frame that is to be skipped.
  return magic == ZSTD_MAGICNUMBER || magic == ZSTD_MAGIC_SKIPPABLE_START;
}

ZstdStream::ZstdStream(const InputFile& file)
    : file_(file), context_(ZSTD_createDCtx(), ZSTD_freeDCtx) {
  constexpr int kLongestWindowLog = 31;  // That of `zstd --long=31`, which large dumps use.
  if (!context_ || ZSTD_isError(ZSTD_DCtx_setParameter(context_.get(), ZSTD_d_windowLogMax,
                                                       kLongestWindowLog)) != 0) {
    fail("zstd cannot start to unpack {}", file.name());
  }
}

int64_t ZstdStream::read(void* out, int64_t bytes) {
  constexpr int64_t kPackedBytes = 1 << 17;
  ZSTD_outBuffer output{out, static_cast<size_t>(bytes), 0};
  while (output.pos < output.size) {
    if (used_ == packed_.size()) {
      packed_.resize(std::min(kPackedBytes, file_.size() - position_));
      file_.read(position_, packed_.data(), std::ssize(packed_));
      position_ += std::ssize(packed_);
      used_ = 0;
    }
    if (packed_.empty() && !within_frame_) break;
    ZSTD_inBuffer input{packed_.data(), packed_.size(), used_};
    const size_t before = output.pos;
    const size_t status = ZSTD_decompressStream(context_.get(), &output, &input);
    if (ZSTD_isError(status) != 0) {
      refuse("{} is damaged: its zstd data cannot be unpacked ({}). Download or copy it again",
             file_.name(), ZSTD_getErrorName(status));
    }
    used_ = input.pos;
    within_frame_ = status != 0;
    if (packed_.empty() && within_frame_ && output.pos == before)
      refuse("{} is cut short: its zstd data ends early. Download or copy it again", file_.name());
  }
  return static_cast<int64_t>(output.pos);
}

}  // namespace weft
