#include "runtime/data/images/picture.h"

#include <gmock/gmock.h>

#include <cmath>
#include <random>

#include "tests/runtime/data/samples.h"
#include "tests/support/support.h"

namespace weft::test {
namespace {

using testing::ElementsAre;
using testing::FloatNear;
using testing::HasSubstr;
using testing::Pointwise;

constexpr ImageShape kDigit{28, 28, 1};

// Whether (y, x) is on a figure 7 that is one unit high, drawn with a pen of the given width.
bool on_seven(double y, double x, double pen) {
  return y >= 0 && y < 1 &&
         ((y < pen && x >= 0 && x < 0.7) || std::abs(x - (0.7 - pen / 2 - 0.45 * y)) < pen / 2);
}

std::string draw(const ImageShape& shape,
                 const std::function<int(int64_t, int64_t, int64_t)>& value) {
  std::string pixels;
  for (int64_t at = 0; at < shape.rows * shape.cols * shape.channels; ++at) {
    pixels += static_cast<char>(value(at / shape.channels / shape.cols,
                                      at / shape.channels % shape.cols, at % shape.channels));
  }
  return pixels;
}

// The cosine of two digits. Centring moves by whole pixels, so they may be one pixel apart.
double likeness(const std::vector<float>& a, const std::vector<float>& b) {
  double best = 0;
  for (const int shift : {-29, -28, -27, -1, 0, 1, 27, 28, 29}) {
    double ab = 0, aa = 0, bb = 0;
    for (int i = 0; i < 784; ++i)
      ab += a[i] * b[(i + shift + 784) % 784], aa += a[i] * a[i], bb += b[i] * b[i];
    best = std::max(best, ab / std::sqrt(aa * bb));
  }
  return best;
}

class Pictures : public testing::Test {
 protected:
  std::vector<float> load(const std::string& bytes, const ImageShape& shape,
                          bool dark_background = false) const {
    write_file(folder / "picture", bytes);
    return load_picture(folder / "picture", shape, dark_background);
  }
  ScratchFolder folder;
};

TEST_F(Pictures, EveryKindOfPngIsDecoded) {
  const std::string palette = png_chunk("PLTE", big_endian(0xFF0000'0000FF, 6));
  EXPECT_THAT(load(png(1, 2, 0, 1, "\x80"), {1, 2, 1}), ElementsAre(1, 0));
  EXPECT_THAT(load(png(1, 1, 0, 16, "\x01\x02"), {1, 1, 1}), ElementsAre(258.0F / 65535));
  EXPECT_THAT(load(png(1, 2, 3, 4, "\x01", palette), {1, 2, 3}), ElementsAre(1, 0, 0, 0, 0, 1));
  EXPECT_THAT(
      load(png(1, 2, 3, 4, "\x01", palette + png_chunk("tRNS", big_endian(0, 1))), {1, 2, 3}),
      ElementsAre(1, 1, 1, 0, 0, 1));
  EXPECT_THAT(load(png({1, 1, 3}, big_endian(0x00FF00, 3)), {1, 1, 1}), ElementsAre(0.587F));
}

TEST_F(Pictures, ExifTurnsAPhotoUpright) {
  // The stored picture is two blocks high and three wide, and its blocks are 0 to 5 row by row.
  const std::string blocks = draw(
      {16, 24, 1}, [](int64_t row, int64_t col, int64_t) { return 51 * (row / 8 * 3 + col / 8); });
  const std::vector<std::vector<float>> upright = {
      {0, 1, 2, 3, 4, 5}, {2, 1, 0, 5, 4, 3}, {5, 4, 3, 2, 1, 0}, {3, 4, 5, 0, 1, 2},
      {0, 3, 1, 4, 2, 5}, {3, 0, 4, 1, 5, 2}, {5, 2, 4, 1, 3, 0}, {2, 5, 1, 4, 0, 3}};
  for (int turn = 1; turn <= 8; ++turn) {
    const ImageShape shape = turn < 5 ? ImageShape{16, 24, 1} : ImageShape{24, 16, 1};
    const std::vector<float> pixels = load(jpeg({16, 24, 1}, blocks, turn), shape);
    std::vector<float> centres;
    for (int64_t row = 4; row < shape.rows; row += 8) {
      for (int64_t col = 4; col < shape.cols; col += 8)
        centres.push_back(5 * pixels[row * shape.cols + col]);
    }
    EXPECT_THAT(centres, Pointwise(FloatNear(0.05F), upright[turn - 1])) << turn;
  }
}

TEST_F(Pictures, ADrawingIsFramedLikeMnistHoweverItWasMade) {
  const ImageShape page{300, 400, 1};
  const auto seven = [](int64_t row, int64_t col, double pen = 0.1) {
    return on_seven(static_cast<double>(row - 40) / 120, static_cast<double>(col - 250) / 120, pen);
  };
  const std::vector<float> plain = load(
      png(page, draw(page, [&](int64_t r, int64_t c, int64_t) { return seven(r, c) ? 255 : 0; })),
      kDigit, true);
  double mass = 0, row_moment = 0, col_moment = 0;
  int64_t rows_with_ink = 0;
  for (int64_t row = 0; row < 28; ++row) {
    rows_with_ink += *std::max_element(&plain[row * 28], &plain[row * 28] + 28) > 0 ? 1 : 0;
    for (int64_t col = 0; col < 28; ++col) {
      const double ink = plain[row * 28 + col];
      mass += ink, row_moment += ink * static_cast<double>(row),
          col_moment += ink * static_cast<double>(col);
    }
  }
  EXPECT_EQ(rows_with_ink, 20);
  EXPECT_NEAR(row_moment / mass, 14, 0.5);
  EXPECT_NEAR(col_moment / mass, 14, 0.5);

  std::mt19937 random(1);
  const ImageShape colour{300, 400, 3};
  const ImageShape clear{300, 400, 4};
  const std::pair<const char*, std::string> drawings[] = {
      {"on white",
       png(page, draw(page, [&](int64_t r, int64_t c, int64_t) { return seven(r, c) ? 0 : 255; }))},
      {"thin pen", png(page, draw(page, [&](int64_t r, int64_t c,
                                            int64_t) { return seven(r, c, 0.015) ? 0 : 255; }))},
      {"black on clear",
       png(clear, draw(clear, [&](int64_t r, int64_t c,
                                  int64_t k) { return k == 3 && seven(r, c) ? 255 : 0; }))},
      {"white on clear",
       png(clear, draw(clear, [&](int64_t r, int64_t c,
                                  int64_t k) { return k < 3 || seven(r, c) ? 255 : 0; }))},
      {"photo",
       jpeg(colour, draw(colour, [&](int64_t r, int64_t c, int64_t k) {
              const bool speck = r / 3 == 90 && c / 3 == 10;
              return (speck ? 0 : seven(r, c) ? 30 + 40 * k : 110 + c / 5 + r / 10) + random() % 16;
            }))}};
  for (const auto& [name, bytes] : drawings)
    EXPECT_GT(likeness(load(bytes, kDigit, true), plain), 0.95) << name;
}

TEST_F(Pictures, AnImageOfTheDataSetIsLeftAsItIs) {
  const std::string pixels = random_images(1, kDigit, 1, 0).pixels[0];
  std::vector<float> expected;
  for (const uint8_t pixel : pixels) expected.push_back(static_cast<float>(pixel) / 255);
  EXPECT_EQ(load(png(kDigit, pixels), kDigit, true), expected);
  EXPECT_EQ(load(png({1, 1, 1}, "\xFF"), kDigit, true), std::vector<float>(784));
}

TEST_F(Pictures, BadPicturesAreRefused) {
  const std::string pixels = random_images(1, kDigit, 1, 0).pixels[0];
  const std::pair<std::string, const char*> cases[] = {
      {png(kDigit, pixels).substr(0, 300), "damaged PNG: it is cut short"},
      {jpeg(kDigit, pixels).substr(0, 600), "damaged JPEG"},
      {png(100'000, 100'000, 0, 8, ""), "the limit is"},
      {"GIF89a", "not a PNG or JPEG"}};
  for (const auto& bad : cases)
    EXPECT_THAT(error_of([&] { load(bad.first, kDigit); }), HasSubstr(bad.second));
}

}  // namespace
}  // namespace weft::test
