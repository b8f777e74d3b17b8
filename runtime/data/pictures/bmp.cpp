// BMP, with any of Windows' headers: palettes, run lengths, and 16 to 32 bits with masks.
//
// No small library serves. Leptonica refuses masks and run lengths, stb is not in conda-forge, and
// GraphicsMagick would load 75 MB of libraries into every rank.
#include <algorithm>
#include <array>
#include <bit>
#include <cstring>

#include "layouts/messages.h"
#include "runtime/data/pictures/raster.h"

namespace weft {
namespace {

class BmpReader {
 public:
  BmpReader(std::string_view bytes, const std::string& name) : bytes_(bytes), name_(name) {
    const int64_t header = number(14, 4);
    const bool old = header == 12;  // Of OS/2 and Windows 2, with narrower fields.
    const int64_t height = static_cast<int32_t>(old ? number(20, 2) : number(22, 4));
    pixels_at_ = number(10, 4);
    cols_ = static_cast<int32_t>(number(18, old ? 2 : 4));
    rows_ = std::abs(height);
    top_down_ = height < 0;
    bits_ = number(old ? 24 : 28, 2);
    const int64_t compression = old ? kPlain : number(30, 4);
    run_lengths_ = (compression == kRle8 && bits_ == 8) || (compression == kRle4 && bits_ == 4);
    const bool has_masks = compression == kMasks && (bits_ == 16 || bits_ == 32);
    if (compression != kPlain && !run_lengths_ && !has_masks)
      refuse("{} is a BMP with compression {}; save it without, or as PNG", name, compression);
    if (rows_ < 1 || cols_ < 1 || pixels_at_ < 14 + header ||
        (bits_ != 24 && (bits_ > 32 || !std::has_single_bit<uint64_t>(bits_)))) {
      damaged("its header is wrong");
    }
    check_picture_size(rows_, cols_, name);
    // A run is two bytes, for up to 255 pixels.
    const int64_t least = run_lengths_ ? rows_ * cols_ / 128 : stride() * (rows_ - 1) + row_bytes();
    if (pixels_at_ + least > std::ssize(bytes)) damaged("it is cut short");

    if (bits_ == 16) masks_ = {0x7C00, 0x3E0, 0x1F, 0};
    for (int c = 0; has_masks && c < (header >= 56 ? 4 : 3); ++c) masks_[c] = number(54 + 4 * c, 4);
    const int64_t entry = old ? 3 : 4;
    for (int64_t at = 14 + header; bits_ <= 8 && at + entry <= pixels_at_ && palette_.size() < 256;
         at += entry) {
      palette_.push_back(number(at, 3));
    }
  }

  Raster read() {
    // Some programs name an alpha channel and leave it at zero, which means that there is none.
    bool visible = false;
    for (int64_t i = 0; masks_[3] != 0 && i < rows_ * cols_ && !visible; ++i)
      visible = (plain_value(i / cols_, i % cols_) & masks_[3]) != 0;
    out_.shape = {rows_, cols_, visible ? 4 : 3};
    out_.samples.resize(values_in(out_.shape));
    if (run_lengths_) read_runs();
    for (int64_t row = 0; row < rows_ && !run_lengths_; ++row) {
      for (int64_t col = 0; col < cols_; ++col) put(row, col, plain_value(row, col));
    }
    return std::move(out_);
  }

 private:
  static constexpr int64_t kPlain = 0, kRle8 = 1, kRle4 = 2, kMasks = 3;

  [[noreturn]] void damaged(std::string_view why) const {
    refuse("{} is a damaged BMP: {}", name_, why);
  }

  uint32_t number(int64_t at, int64_t width) const {
    if (at + width > std::ssize(bytes_)) damaged("it is cut short");
    uint32_t value = 0;
    std::memcpy(&value, &bytes_[at], width);
    return value;
  }

  int64_t row_bytes() const { return (cols_ * bits_ + 7) / 8; }
  int64_t stride() const { return (row_bytes() + 3) / 4 * 4; }

  // Of the values that are packed from byte `at` on. Small ones start at a byte's high end.
  uint32_t packed_value(int64_t at, int64_t index) const {
    const int64_t bit = index * bits_;
    if (bits_ >= 8) return number(at + bit / 8, bits_ / 8);
    return number(at + bit / 8, 1) >> (8 - bits_ - bit % 8) & ((1 << bits_) - 1);
  }
  uint32_t plain_value(int64_t row, int64_t col) const {
    return packed_value(pixels_at_ + row * stride(), col);
  }

  void put(int64_t row, int64_t col, uint32_t value) {
    if (col >= cols_) return;  // Runs may cover a row's padding.
    if (bits_ <= 8 && value >= palette_.size()) damaged("a colour is not in its palette");
    const uint64_t colour = bits_ <= 8 ? palette_[value] : value;
    const int64_t channels = out_.shape.channels;
    uint8_t* to = &out_.samples[((top_down_ ? row : rows_ - 1 - row) * cols_ + col) * channels];
    for (int64_t c = 0; c < channels; ++c)
      to[c] = masks_[c] == 0 ? 0 : ((colour & masks_[c]) * 255 + masks_[c] / 2) / masks_[c];
  }

  // Pairs of a count and a value. After a count of 0 the value is a command, or else the number of
  // pixels that follow unpacked. Pixels that are jumped over stay black.
  void read_runs() {
    enum Command : uint8_t { kEndOfRow, kEndOfPicture, kJump };
    for (int64_t at = pixels_at_, row = 0, col = 0; row < rows_;) {
      const int64_t count = number(at, 1);
      const int64_t value = number(at + 1, 1);
      at += 2;
      if (count > 0) {
        for (int64_t i = 0; i < count && col < cols_; ++i)
          put(row, col++, packed_value(at - 1, i % (8 / bits_)));
      } else if (value == kEndOfPicture) {
        return;
      } else if (value == kEndOfRow) {
        ++row, col = 0;
      } else if (value == kJump) {
        col += number(at, 1), row += number(at + 1, 1), at += 2;
      } else {
        for (int64_t i = 0; i < value; ++i) put(row, col++, packed_value(at, i));
        at += (value * bits_ + 15) / 16 * 2;
      }
    }
  }

  std::string_view bytes_;
  const std::string& name_;
  int64_t rows_, cols_, bits_, pixels_at_;
  bool top_down_, run_lengths_;
  std::array<uint32_t, 4> masks_ = {0xFF0000, 0xFF00, 0xFF, 0};  // Red, green, blue and alpha.
  std::vector<uint32_t> palette_;
  Raster out_;
};

}  // namespace

Raster decode_bmp(std::string_view bytes, const std::string& name) {
  return BmpReader(bytes, name).read();
}

}  // namespace weft
