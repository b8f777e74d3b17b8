// libpng and libjpeg report errors by longjmp. The functions that call setjmp therefore own no
// objects: all that needs destroying belongs to their callers.
#include "runtime/data/images/decode.h"

#include <png.h>

#include <algorithm>
#include <csetjmp>
#include <cstdio>  // jpeglib.h needs FILE.
#include <cstring>

// clang-format off
#include <jpeglib.h>
#include <jerror.h>
// clang-format on

#include "layouts/messages.h"
#include "runtime/files/files.h"

namespace weft {
namespace {

constexpr std::string_view kPngStart = "\x89PNG\r\n\x1A\n";
constexpr std::string_view kJpegStart = "\xFF\xD8\xFF";
constexpr int kMaxJpegScans = 100;

struct Decoded {
  ImageShape shape;
  int sample_bytes = 1;  // Two are big-endian.
  std::vector<uint8_t> samples;
  int orientation = 1;
  char error[JMSG_LENGTH_MAX] = "";
};

// Tag 0x0112 of the first directory of a TIFF structure.
int exif_orientation(std::string_view tiff) {
  const auto number = [&](size_t at, size_t bytes) {
    size_t value = 0;
    for (size_t i = 0; i < bytes && at + bytes <= tiff.size(); ++i) {
      value = value << 8 | static_cast<uint8_t>(tiff[at + (tiff[0] == 'I' ? bytes - 1 - i : i)]);
    }
    return value;
  };
  const size_t directory = number(4, 4);
  for (size_t i = 0; i < number(directory, 2); ++i) {
    const size_t entry = directory + 2 + 12 * i;
    if (number(entry, 2) == 0x0112)
      return number(entry + 8, 2) <= 8 ? std::max(1, static_cast<int>(number(entry + 8, 2))) : 1;
  }
  return 1;
}

void check_size(int64_t rows, int64_t cols, const std::string& name) {
  if (rows * cols > kMaxPicturePixels) {
    refuse("{} has {}x{} pixels, and the limit is {}", name, cols, rows,
           format_count(kMaxPicturePixels));
  }
}

struct PngReader {
  explicit PngReader(Decoded& out)
      : png(png_create_read_struct(PNG_LIBPNG_VER_STRING, &out, on_error,
                                   [](png_structp, const char*) {})),
        info(png_create_info_struct(png)) {}
  ~PngReader() { png_destroy_read_struct(&png, &info, nullptr); }
  PngReader(const PngReader&) = delete;
  PngReader& operator=(const PngReader&) = delete;

  static void on_error(png_structp png, const char* message) {
    auto& out = *static_cast<Decoded*>(png_get_error_ptr(png));
    std::snprintf(out.error, sizeof out.error, "%s", message);
    png_longjmp(png, 1);
  }

  static void on_read(png_structp png, png_bytep to, size_t count) {
    auto& rest = *static_cast<std::string_view*>(png_get_io_ptr(png));
    if (count > rest.size()) png_error(png, "it is cut short");
    rest.remove_prefix(rest.copy(reinterpret_cast<char*>(to), count));
  }

  png_structp png;
  png_infop info;
};

bool decode_png(const PngReader& reader, std::string_view& rest, const std::string& name,
                Decoded& out) {
  if (reader.info == nullptr) throw std::bad_alloc();
  if (setjmp(png_jmpbuf(reader.png)) != 0) return false;
  png_set_read_fn(reader.png, &rest, PngReader::on_read);
  png_read_info(reader.png, reader.info);
  out.shape.rows = png_get_image_height(reader.png, reader.info);
  out.shape.cols = png_get_image_width(reader.png, reader.info);
  check_size(out.shape.rows, out.shape.cols, name);
  if (out.shape.rows * out.shape.cols / 8 / 1032 > std::ssize(rest))
    png_error(reader.png, "it is cut short");
  png_set_expand(reader.png);
  const int passes = png_set_interlace_handling(reader.png);
  png_read_update_info(reader.png, reader.info);
  out.shape.channels = png_get_channels(reader.png, reader.info);
  out.sample_bytes = png_get_bit_depth(reader.png, reader.info) / 8;
  const size_t row_bytes = png_get_rowbytes(reader.png, reader.info);
  out.samples.resize(row_bytes * out.shape.rows);
  for (int64_t row = 0; row < passes * out.shape.rows; ++row) {
    png_read_row(reader.png, &out.samples[row % out.shape.rows * row_bytes], nullptr);
  }
  png_uint_32 length = 0;
  png_bytep exif = nullptr;
  if (png_get_eXIf_1(reader.png, reader.info, &length, &exif) != 0) {
    out.orientation = exif_orientation({reinterpret_cast<const char*>(exif), length});
  }
  return true;
}

struct JpegReader {
  explicit JpegReader(Decoded& decoded) : out(decoded) {
    jpeg.err = jpeg_std_error(&errors);
    jpeg.client_data = this;
    errors.error_exit = on_error;
    errors.emit_message = [](j_common_ptr common, int /*level*/) {
      // libjpeg would only warn, and make the rest grey.
      if (common->err->msg_code == JWRN_JPEG_EOF || common->err->msg_code == JWRN_HIT_MARKER)
        on_error(common);
    };
    progress.progress_monitor = [](j_common_ptr common) {
      auto& reader = *static_cast<JpegReader*>(common->client_data);
      if (reader.jpeg.input_scan_number <= kMaxJpegScans) return;
      std::snprintf(reader.out.error, sizeof reader.out.error, "it has more than %d scans",
                    kMaxJpegScans);
      std::longjmp(reader.escape, 1);
    };
  }
  ~JpegReader() { jpeg_destroy_decompress(&jpeg); }
  JpegReader(const JpegReader&) = delete;
  JpegReader& operator=(const JpegReader&) = delete;

  static void on_error(j_common_ptr common) {
    auto& reader = *static_cast<JpegReader*>(common->client_data);
    common->err->format_message(common, reader.out.error);
    std::longjmp(reader.escape, 1);
  }

  Decoded& out;
  jpeg_decompress_struct jpeg{};
  jpeg_error_mgr errors{};
  jpeg_progress_mgr progress{};
  std::jmp_buf escape{};
};

// Adobe stores inks inverted, so their products with black are red, green and blue.
void inks_to_rgb(Decoded& out) {
  const size_t pixels = out.samples.size() / 4;
  for (size_t i = 0; i < pixels; ++i) {
    const int black = out.samples[4 * i + 3];
    for (size_t c = 0; c < 3; ++c) out.samples[3 * i + c] = out.samples[4 * i + c] * black / 255;
  }
  out.shape.channels = 3;
}

bool decode_jpeg(JpegReader& reader, std::string_view bytes, const std::string& name,
                 int64_t enough) {
  jpeg_decompress_struct& jpeg = reader.jpeg;
  Decoded& out = reader.out;
  if (setjmp(reader.escape) != 0) return false;
  jpeg_create_decompress(&jpeg);
  jpeg.progress = &reader.progress;
  jpeg_mem_src(&jpeg, reinterpret_cast<const uint8_t*>(bytes.data()), bytes.size());
  jpeg_save_markers(&jpeg, JPEG_APP0 + 1, 0xFFFF);
  jpeg_read_header(&jpeg, TRUE);
  check_size(jpeg.image_height, jpeg.image_width, name);
  for (jpeg_saved_marker_ptr marker = jpeg.marker_list; marker != nullptr; marker = marker->next) {
    const std::string_view data(reinterpret_cast<const char*>(marker->data), marker->data_length);
    if (data.size() > 6 && data.starts_with("Exif"))
      out.orientation = exif_orientation(data.substr(6));
  }
  const int64_t side = std::min(jpeg.image_height, jpeg.image_width);
  while (enough > 0 && jpeg.scale_denom < 8 && side / (2 * jpeg.scale_denom) >= enough)
    jpeg.scale_denom *= 2;
  jpeg.out_color_space = jpeg.num_components == 1   ? JCS_GRAYSCALE
                         : jpeg.num_components == 4 ? JCS_CMYK
                                                    : JCS_RGB;
  jpeg_start_decompress(&jpeg);
  out.shape = {jpeg.output_height, jpeg.output_width, jpeg.output_components};
  const size_t row_bytes = out.shape.cols * out.shape.channels;
  out.samples.resize(row_bytes * out.shape.rows);
  while (jpeg.output_scanline < jpeg.output_height) {
    JSAMPROW row = &out.samples[jpeg.output_scanline * row_bytes];
    jpeg_read_scanlines(&jpeg, &row, 1);
  }
  if (out.shape.channels == 4) inks_to_rgb(out);
  return true;
}

// Averages squares of `shrink` pixels a side, so that a photo never exists as floats in full size.
Picture to_upright_floats(const Decoded& in, int64_t shrink) {
  const int64_t rows = in.shape.rows / shrink;
  const int64_t cols = in.shape.cols / shrink;
  const int64_t channels = in.shape.channels;
  const int turn = in.orientation;
  const bool transposed = turn >= 5;
  const bool flip_cols = turn == 2 || turn == 3 || turn == 7 || turn == 8;
  const bool flip_rows = turn == 3 || turn == 4 || turn == 6 || turn == 7;
  const auto sample = [&](int64_t i) {
    return in.sample_bytes == 1
               ? static_cast<float>(in.samples[i]) / 255
               : static_cast<float>(in.samples[2 * i] << 8 | in.samples[2 * i + 1]) / 65535;
  };
  Picture out{{transposed ? cols : rows, transposed ? rows : cols, channels},
              std::vector<float>(rows * cols * channels)};
  const int64_t colours = out.has_alpha() ? channels - 1 : channels;
  for (int64_t row = 0; row < rows * shrink; ++row) {
    const int64_t r = flip_rows ? rows - 1 - row / shrink : row / shrink;
    for (int64_t col = 0; col < cols; ++col) {
      const int64_t c = flip_cols ? cols - 1 - col : col;
      float* to = &out.values[(transposed ? c * rows + r : r * cols + c) * channels];
      for (int64_t k = 0, from = (row * in.shape.cols + col * shrink) * channels; k < shrink;
           ++k, from += channels) {
        // The colour of a clear pixel must not tint its neighbours.
        const float alpha = out.has_alpha() ? sample(from + colours) : 1;
        for (int64_t channel = 0; channel < colours; ++channel)
          to[channel] += alpha * sample(from + channel);
        if (out.has_alpha()) to[colours] += alpha;
      }
    }
  }
  const auto area = static_cast<float>(shrink * shrink);
  for (size_t at = 0; at < out.values.size() && (shrink > 1 || out.has_alpha()); at += channels) {
    const float weight = out.has_alpha() ? std::max(out.values[at + colours], 1e-9F) : area;
    for (int64_t channel = 0; channel < channels; ++channel)
      out.values[at + channel] /= channel < colours ? weight : area;
  }
  return out;
}

}  // namespace

bool is_picture(std::string_view head) {
  return head.starts_with(kPngStart) || head.starts_with(kJpegStart);
}

bool is_picture_file(const std::filesystem::directory_entry& entry) {
  std::error_code unreadable;
  if (entry.is_directory(unreadable)) return false;
  const std::string extension = lower_case(entry.path().extension().native());
  if (extension.empty())
    return entry.is_regular_file(unreadable) && is_picture(read_head(entry.path(), 8));
  return extension == ".png" || extension == ".jpg" || extension == ".jpeg" ||
         extension == ".jpe" || extension == ".jfif";
}

Picture decode_picture(std::string_view bytes, const std::string& name, int64_t enough) {
  if (!is_picture(bytes)) {
    const std::string what = describe_wrong_file(bytes);
    refuse("{} is {}", name,
           what.empty() ? "not a PNG or JPEG picture; save it as one of these" : what);
  }
  Decoded decoded;
  if (bytes.starts_with(kPngStart)) {
    const PngReader reader(decoded);
    if (!decode_png(reader, bytes, name, decoded))
      refuse("{} is a damaged PNG: {}", name, printable(decoded.error, 200));
  } else {
    JpegReader reader(decoded);
    if (!decode_jpeg(reader, bytes, name, enough))
      refuse("{} is a damaged JPEG: {}", name, printable(decoded.error, 200));
  }
  const int64_t side = std::min(decoded.shape.rows, decoded.shape.cols);
  return to_upright_floats(decoded, enough > 0 ? std::max<int64_t>(side / enough, 1) : 1);
}

}  // namespace weft
