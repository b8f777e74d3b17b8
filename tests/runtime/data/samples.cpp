#include "tests/runtime/data/samples.h"

#include <lmdb.h>
#include <zlib.h>

#include <cstdio>
#include <random>

// clang-format off
#include <jpeglib.h>
// clang-format on

#include "layouts/messages.h"
#include "tests/support/support.h"

namespace weft::test {
namespace {

namespace fs = std::filesystem;

std::string varint(uint64_t value) {
  std::string bytes;
  for (; value >= 128; value >>= 7) bytes += static_cast<char>(value | 128);
  return bytes + static_cast<char>(value);
}

std::string planes(const Images& images, size_t index) {
  std::string out;
  for (int64_t c = 0; c < images.shape.channels; ++c) {
    for (size_t at = c; at < images.pixels[index].size(); at += images.shape.channels)
      out += images.pixels[index][at];
  }
  return out;
}

std::string deflated(const std::string& bytes, int window_bits) {
  z_stream stream{};
  if (deflateInit2(&stream, 1, Z_DEFLATED, window_bits, 8, Z_DEFAULT_STRATEGY) != Z_OK)
    fail("deflateInit2");
  std::string out(deflateBound(&stream, bytes.size()), '\0');
  stream.next_in = reinterpret_cast<Bytef*>(const_cast<char*>(bytes.data()));
  stream.avail_in = bytes.size();
  stream.next_out = reinterpret_cast<Bytef*>(out.data());
  stream.avail_out = out.size();
  if (deflate(&stream, Z_FINISH) != Z_STREAM_END || deflateEnd(&stream) != Z_OK) fail("deflate");
  return out.substr(0, stream.total_out);
}

void write_records(const fs::path& folder, size_t count,
                   const std::function<std::string(size_t)>& record) {
  const auto check = [](int status) {
    if (status != 0) fail("LMDB: {}", mdb_strerror(status));
  };
  fs::create_directories(folder);
  MDB_env* env = nullptr;
  check(mdb_env_create(&env));
  check(mdb_env_set_mapsize(env, size_t{1} << 34));
  check(mdb_env_open(env, folder.c_str(), MDB_NOSYNC, 0644));
  MDB_txn* transaction = nullptr;
  MDB_dbi database = 0;
  check(mdb_txn_begin(env, nullptr, 0, &transaction));
  check(mdb_dbi_open(transaction, nullptr, 0, &database));
  for (size_t i = 0; i < count; ++i) {
    std::string key = fmt::format("{:08}", i);
    std::string value = record(i);
    MDB_val key_view{key.size(), key.data()};
    MDB_val value_view{value.size(), value.data()};
    check(mdb_put(transaction, database, &key_view, &value_view, MDB_APPEND));
  }
  check(mdb_txn_commit(transaction));
  mdb_env_close(env);
}

}  // namespace

Images Images::first(size_t count) const {
  return {
      shape, {pixels.begin(), pixels.begin() + count}, {labels.begin(), labels.begin() + count}};
}

Images random_images(int count, ImageShape shape, int classes, unsigned seed) {
  std::mt19937 random(seed);
  Images images{shape};
  for (int i = 0; i < count; ++i) {
    std::string& pixels =
        images.pixels.emplace_back(shape.rows * shape.cols * shape.channels, '\0');
    for (int64_t at = 0; at < std::ssize(pixels); ++at) {
      const int64_t row = at / shape.channels / shape.cols;
      const int64_t col = at / shape.channels % shape.cols;
      if (row > 0 && col > 0 && row + 1 < shape.rows && col + 1 < shape.cols)
        pixels[at] = static_cast<char>(random());
    }
    images.labels.push_back(i % classes);
  }
  return images;
}

std::string gzip(const std::string& bytes) { return deflated(bytes, 31); }

std::string big_endian(uint64_t value, int bytes) {
  std::string out;
  while (bytes-- > 0) out += static_cast<char>(value >> (8 * bytes));
  return out;
}

std::string npy(const std::string& type, const std::vector<int64_t>& shape,
                std::string_view values) {
  std::string sizes;
  for (const int64_t size : shape) sizes += fmt::format("{}, ", size);
  const std::string header =
      fmt::format("{{'descr': '{}', 'fortran_order': False, 'shape': ({}), }}", type, sizes);
  return fmt::format("\x93NUMPY\x01{0}{1}{0}{2:<117}\n{3}", '\0', static_cast<char>(118), header,
                     values);
}

std::string idx_images(const Images& images) {
  const bool colour = images.shape.channels > 1;
  return big_endian(colour ? 0x804 : 0x803, 4) + big_endian(images.labels.size(), 4) +
         big_endian(images.shape.rows, 4) + big_endian(images.shape.cols, 4) +
         big_endian(images.shape.channels, colour ? 4 : 0) + join(images.pixels, "");
}

std::string idx_labels(const Images& images) {
  return big_endian(0x801, 4) + big_endian(images.labels.size(), 4) +
         std::string(images.labels.begin(), images.labels.end());
}

void write_idx(const fs::path& prefix, const Images& images) {
  write_file(prefix.string() + "-images-idx3-ubyte", idx_images(images));
  write_file(prefix.string() + "-labels-idx1-ubyte", idx_labels(images));
}

std::string packed(const std::vector<int32_t>& tokens, int width) {
  std::string bytes;
  for (const int64_t token : tokens) {
    for (int i = 0; i < width; ++i) bytes += static_cast<char>(token >> (8 * i));
  }
  return bytes;
}

std::string megatron_index(int type, int width, const std::vector<int32_t>& lengths) {
  const auto count = static_cast<int32_t>(lengths.size());
  std::vector<int32_t> offsets;
  std::vector<int32_t> documents = {0};
  for (int32_t i = 0, offset = 0; i < count; offset += lengths[i++] * width) {
    offsets.push_back(offset);
    documents.push_back(i + 1);
  }
  return "MMIDIDX" + packed({0}, 2) + packed({1}, 8) + packed({type}, 1) +
         packed({count, count + 1}, 8) + packed(lengths, 4) + packed(offsets, 8) +
         packed(documents, 8);
}

std::string cifar(const Images& images, bool hundred) {
  std::string bytes;
  for (size_t i = 0; i < images.labels.size(); ++i)
    bytes += packed({19}, hundred ? 1 : 0) + packed({images.labels[i]}, 1) + planes(images, i);
  return bytes;
}

std::string bmp(int rows, int cols, int bits, int compression, const std::vector<int32_t>& masks,
                const std::vector<int32_t>& palette, const std::string& pixels) {
  std::string header = packed({108, cols, rows}, 4) + packed({1, bits}, 2) +
                       packed({compression, 0, 0, 0, 0, 0}, 4) + packed(masks, 4);
  header.resize(108);
  const auto offset = static_cast<int32_t>(14 + 108 + 4 * palette.size());
  return "BM" + packed({offset + static_cast<int32_t>(pixels.size()), 0, offset}, 4) + header +
         packed(palette, 4) + pixels;
}

std::string csv(const Images& images) {
  std::string text = "label";
  for (size_t i = 0; i < images.pixels[0].size(); ++i) text += fmt::format(",pixel{}", i);
  for (size_t i = 0; i < images.labels.size(); ++i) {
    text += fmt::format("\n{}", images.labels[i]);
    for (const uint8_t pixel : images.pixels[i]) text.append(",").append(std::to_string(pixel));
  }
  return text + "\n";
}

std::string number_field(int field, uint64_t value) { return varint(field << 3) + varint(value); }

std::string bytes_field(int field, const std::string& value) {
  return varint(field << 3 | 2) + varint(value.size()) + value;
}

std::string caffe_datum(const Images& images, size_t index) {
  return number_field(1, images.shape.channels) + number_field(2, images.shape.rows) +
         number_field(3, images.shape.cols) + bytes_field(4, planes(images, index)) +
         number_field(5, images.labels[index]);
}

std::string caffe_encoded_datum(const Images& images, size_t index) {
  return bytes_field(4, png(images.shape, images.pixels[index])) +
         number_field(5, images.labels[index]) + number_field(7, 1);
}

std::string caffe2_tensors(const Images& images, size_t index, bool channels_first) {
  const std::string channels = number_field(1, images.shape.channels);
  const std::string plane = number_field(1, images.shape.rows) + number_field(1, images.shape.cols);
  return bytes_field(
             1, (channels_first ? channels + plane : plane + channels) + number_field(2, 3) +
                    bytes_field(5, channels_first ? planes(images, index) : images.pixels[index])) +
         bytes_field(1, number_field(2, 2) + bytes_field(4, varint(images.labels[index])));
}

void write_lmdb(const fs::path& folder, const std::vector<std::string>& values) {
  write_records(folder, values.size(), [&](size_t i) { return values[i]; });
}

void write_lmdb(const fs::path& folder, const Images& images, Records records, int copies) {
  write_records(folder, copies * images.labels.size(), [&](size_t number) {
    const size_t i = number % images.labels.size();
    if (records == Records::caffe) return caffe_datum(images, i);
    if (records == Records::caffe_encoded) return caffe_encoded_datum(images, i);
    return caffe2_tensors(images, i, records == Records::caffe2);
  });
}

std::string png_chunk(const std::string& type, const std::string& data) {
  const std::string body = type + data;
  return big_endian(data.size(), 4) + body +
         big_endian(crc32_z(0, reinterpret_cast<const Bytef*>(body.data()), body.size()), 4);
}

std::string png(int64_t rows, int64_t cols, int colour_type, int depth, const std::string& samples,
                const std::string& chunks) {
  const size_t row_bytes = samples.size() / rows;
  std::string filtered;
  for (size_t at = 0; row_bytes > 0 && at < samples.size(); at += row_bytes)
    filtered += '\0' + samples.substr(at, row_bytes);
  return "\x89PNG\r\n\x1A\n" +
         png_chunk("IHDR", big_endian(cols, 4) + big_endian(rows, 4) + big_endian(depth, 1) +
                               big_endian(colour_type, 1) + big_endian(0, 3)) +
         chunks + png_chunk("IDAT", deflated(filtered, 15)) + png_chunk("IEND", "");
}

std::string png(const ImageShape& shape, const std::string& pixels) {
  constexpr int kColourTypes[] = {0, 4, 2, 6};
  return png(shape.rows, shape.cols, kColourTypes[shape.channels - 1], 8, pixels);
}

std::string jpeg(const ImageShape& shape, const std::string& pixels, int exif_orientation) {
  jpeg_compress_struct writer{};
  jpeg_error_mgr errors{};
  writer.err = jpeg_std_error(&errors);
  jpeg_create_compress(&writer);
  unsigned char* buffer = nullptr;
  unsigned long size = 0;
  jpeg_mem_dest(&writer, &buffer, &size);
  writer.image_height = shape.rows;
  writer.image_width = shape.cols;
  writer.input_components = static_cast<int>(shape.channels);
  writer.in_color_space = shape.channels == 1 ? JCS_GRAYSCALE : JCS_RGB;
  jpeg_set_defaults(&writer);
  jpeg_set_quality(&writer, 95, TRUE);
  jpeg_start_compress(&writer, TRUE);
  if (exif_orientation != 0) {
    const std::string exif =
        "Exif" + big_endian(0, 2) + "MM" + big_endian(42, 2) + big_endian(8, 4) + big_endian(1, 2) +
        big_endian(0x0112000300000001, 8) + big_endian(exif_orientation, 2) + big_endian(0, 6);
    jpeg_write_marker(&writer, JPEG_APP0 + 1, reinterpret_cast<const JOCTET*>(exif.data()),
                      exif.size());
  }
  for (int64_t row = 0; row < shape.rows; ++row) {
    auto* samples =
        reinterpret_cast<JSAMPROW>(const_cast<char*>(&pixels[row * shape.cols * shape.channels]));
    jpeg_write_scanlines(&writer, &samples, 1);
  }
  jpeg_finish_compress(&writer);
  jpeg_destroy_compress(&writer);
  std::string bytes(buffer, buffer + size);
  std::free(buffer);
  return bytes;
}

void write_class_folders(const fs::path& folder, const Images& images, int copies) {
  for (size_t i = 0; i < images.labels.size(); ++i) {
    const std::string bytes = png(images.shape, images.pixels[i]);
    for (int copy = 0; copy < copies; ++copy)
      write_file(folder / fmt::format("{}/{:06}-{}.png", images.labels[i], i, copy), bytes);
  }
}

}  // namespace weft::test
