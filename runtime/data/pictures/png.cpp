// libpng reports errors by longjmp. The function that calls setjmp therefore owns no objects: all
// that needs destroying belongs to its caller.
#include <png.h>

#include <csetjmp>
#include <cstdio>

#include "layouts/messages.h"
#include "runtime/data/pictures/raster.h"
#include "runtime/files/files.h"

namespace weft {
namespace {

struct PngReader {
  PngReader()
      : png(png_create_read_struct(PNG_LIBPNG_VER_STRING, this, on_error,
                                   [](png_structp, const char*) {})),
        info(png_create_info_struct(png)) {}
  ~PngReader() { png_destroy_read_struct(&png, &info, nullptr); }
  PngReader(const PngReader&) = delete;
  PngReader& operator=(const PngReader&) = delete;

  static void on_error(png_structp png, const char* message) {
    auto& reader = *static_cast<PngReader*>(png_get_error_ptr(png));
    std::snprintf(reader.error, sizeof reader.error, "%s", message);
    png_longjmp(png, 1);
  }

  static void on_read(png_structp png, png_bytep to, size_t count) {
    auto& rest = *static_cast<std::string_view*>(png_get_io_ptr(png));
    if (count > rest.size()) png_error(png, "it is cut short");
    rest.remove_prefix(rest.copy(reinterpret_cast<char*>(to), count));
  }

  char error[200] = "";
  png_structp png;
  png_infop info;
};

bool read_png(PngReader& reader, std::string_view& rest, const std::string& name, Raster& out) {
  if (reader.info == nullptr) throw std::bad_alloc();
  if (setjmp(png_jmpbuf(reader.png)) != 0) return false;
  png_set_read_fn(reader.png, &rest, PngReader::on_read);
  png_read_info(reader.png, reader.info);
  out.shape.rows = png_get_image_height(reader.png, reader.info);
  out.shape.cols = png_get_image_width(reader.png, reader.info);
  check_picture_size(out.shape.rows, out.shape.cols, name);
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
  if (png_get_eXIf_1(reader.png, reader.info, &length, &exif) != 0)
    out.exif.assign(exif, exif + length);
  return true;
}

}  // namespace

Raster decode_png(std::string_view bytes, const std::string& name) {
  Raster out;
  PngReader reader;
  if (!read_png(reader, bytes, name, out))
    refuse("{} is a damaged PNG: {}", name, printable(reader.error, 200));
  return out;
}

}  // namespace weft
