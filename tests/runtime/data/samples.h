// Small data sets in every format, written byte by byte from the formats' descriptions and without
// weft's own code.
#pragma once

#include <cstdint>
#include <filesystem>
#include <string>
#include <vector>

#include "runtime/data/dataset.h"
#include "runtime/data/pictures/decode.h"

namespace weft::test {

struct Images {
  ImageShape shape;
  std::vector<std::string> pixels;  // [rows, cols, channels] each.
  std::vector<int> labels;

  Images first(size_t count) const;
  bool operator==(const Images&) const = default;
};

// Noise with a black border, and labels that count up to `classes` again and again.
Images random_images(int count, ImageShape shape, int classes, unsigned seed);

std::string gzip(const std::string& bytes);
std::string big_endian(uint64_t value, int bytes);
std::string idx_images(const Images& images);
std::string idx_labels(const Images& images);
// Writes PREFIX-images-idx3-ubyte and PREFIX-labels-idx1-ubyte.
void write_idx(const std::filesystem::path& prefix, const Images& images);

// A .npy file of version 1. `type` is like "<f4".
std::string npy(const std::string& type, const std::vector<int64_t>& shape,
                std::string_view values);

// Little-endian.
std::string packed(const std::vector<int32_t>& tokens, int width);
// Megatron's NAME.idx, with a document for each sequence. `type` is its code for the tokens.
std::string megatron_index(int type, int width, const std::vector<int32_t>& lengths);

// In CIFAR-100's form, the coarse label is 19.
std::string cifar(const Images& images, bool hundred);

// With the header label,pixel0,pixel1,...
std::string csv(const Images& images);

std::string caffe_datum(const Images& images, size_t index);
std::string caffe_encoded_datum(const Images& images, size_t index);
std::string caffe2_tensors(const Images& images, size_t index, bool channels_first = true);
// Protobuf's wire format.
std::string number_field(int field, uint64_t value);
std::string bytes_field(int field, const std::string& value);

enum class Records : uint8_t { caffe, caffe_encoded, caffe2, caffe2_channels_last };
// The keys are 00000000, 00000001 and so on.
void write_lmdb(const std::filesystem::path& folder, const std::vector<std::string>& values);
void write_lmdb(const std::filesystem::path& folder, const Images& images, Records records,
                int copies = 1);

// `rows` are packed as the PNG standard says for the colour type and depth. `chunks` go before
// them.
std::string png_chunk(const std::string& type, const std::string& data);
std::string png(int64_t rows, int64_t cols, int colour_type, int depth, const std::string& samples,
                const std::string& chunks = "");
std::string png(const ImageShape& shape, const std::string& pixels);
std::string jpeg(const ImageShape& shape, const std::string& pixels, int exif_orientation = 0);
// Writes FOLDER/LABEL/NUMBER.png.
void write_class_folders(const std::filesystem::path& folder, const Images& images, int copies = 1);

// A BMP with the header of version 4, whose four masks are always there.
std::string bmp(int rows, int cols, int bits, int compression, const std::vector<int32_t>& masks,
                const std::vector<int32_t>& palette, const std::string& pixels);

}  // namespace weft::test
