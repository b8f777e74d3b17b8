// libjpeg reports errors by longjmp. The function that calls setjmp therefore owns no objects: all
// that needs destroying belongs to its caller.
#include <algorithm>
#include <csetjmp>
#include <cstdio>  // jpeglib.h needs FILE.

// clang-format off
#include <jpeglib.h>
#include <jerror.h>
// clang-format on

#include "layouts/messages.h"
#include "runtime/data/pictures/raster.h"
#include "runtime/files/files.h"

namespace weft {
namespace {

constexpr int kMaxJpegScans = 100;

struct JpegReader {
  JpegReader() {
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
      std::snprintf(reader.error, sizeof reader.error, "it has more than %d scans", kMaxJpegScans);
      std::longjmp(reader.escape, 1);
    };
  }
  ~JpegReader() { jpeg_destroy_decompress(&jpeg); }
  JpegReader(const JpegReader&) = delete;
  JpegReader& operator=(const JpegReader&) = delete;

  static void on_error(j_common_ptr common) {
    auto& reader = *static_cast<JpegReader*>(common->client_data);
    common->err->format_message(common, reader.error);
    std::longjmp(reader.escape, 1);
  }

  Raster out;
  char error[JMSG_LENGTH_MAX] = "";
  jpeg_decompress_struct jpeg{};
  jpeg_error_mgr errors{};
  jpeg_progress_mgr progress{};
  std::jmp_buf escape{};
};

// Adobe stores inks inverted, so their products with black are red, green and blue.
void inks_to_rgb(Raster& out) {
  const size_t pixels = out.samples.size() / 4;
  for (size_t i = 0; i < pixels; ++i) {
    const int black = out.samples[4 * i + 3];
    for (size_t c = 0; c < 3; ++c) out.samples[3 * i + c] = out.samples[4 * i + c] * black / 255;
  }
  out.shape.channels = 3;
}

bool read_jpeg(JpegReader& reader, std::string_view bytes, const std::string& name,
               int64_t enough) {
  jpeg_decompress_struct& jpeg = reader.jpeg;
  Raster& out = reader.out;
  if (setjmp(reader.escape) != 0) return false;
  jpeg_create_decompress(&jpeg);
  jpeg.progress = &reader.progress;
  jpeg_mem_src(&jpeg, reinterpret_cast<const uint8_t*>(bytes.data()), bytes.size());
  jpeg_save_markers(&jpeg, JPEG_APP0 + 1, 0xFFFF);
  jpeg_read_header(&jpeg, TRUE);
  check_picture_size(jpeg.image_height, jpeg.image_width, name);
  for (jpeg_saved_marker_ptr marker = jpeg.marker_list; marker != nullptr; marker = marker->next) {
    const std::string_view data(reinterpret_cast<const char*>(marker->data), marker->data_length);
    if (data.starts_with("Exif")) out.exif = data;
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

}  // namespace

Raster decode_jpeg(std::string_view bytes, const std::string& name, int64_t enough) {
  JpegReader reader;
  if (!read_jpeg(reader, bytes, name, enough))
    refuse("{} is a damaged JPEG: {}", name, printable(reader.error, 200));
  return std::move(reader.out);
}

}  // namespace weft
