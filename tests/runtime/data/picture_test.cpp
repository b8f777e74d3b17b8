#include "runtime/data/pictures/drawing.h"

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

TEST_F(Pictures, BmpAndWebpAreReadAsPillowReadsThem) {
  for (const std::string name : {"1.bmp", "l.bmp", "p.bmp", "rgb.bmp", "rgba.bmp", "lossy.webp",
                                 "turned.webp", "clear.webp"}) {
    const std::string path = source_path("tests/reference/pictures") / name;
    EXPECT_THAT(load(read_file(path), {5, 7, 3}),
                Pointwise(FloatNear(1e-6F), load(read_file(path + ".png"), {5, 7, 3})))
        << name;
  }
}

TEST_F(Pictures, BmpHasMasksRunsAndEitherDirection) {
  const std::vector<int32_t> greys = {0, 0xFFFFFF};
  EXPECT_THAT(
      load(bmp(1, 2, 16, 3, {0xF800, 0x7E0, 0x1F}, {}, packed({0xF800, 0x7FF}, 2)), {1, 2, 3}),
      ElementsAre(1, 0, 0, 0, 1, 1));
  EXPECT_THAT(load(bmp(1, 1, 16, 0, {}, {}, packed({0x3E0}, 4)), {1, 1, 3}), ElementsAre(0, 1, 0));
  const std::vector<int32_t> with_alpha = {0xFF00, 0xFF0000, -0x1000000, 0xFF};
  EXPECT_THAT(load(bmp(1, 2, 32, 3, with_alpha, {}, packed({0xFFFF, 0xFF00}, 4)), {1, 2, 3}),
              ElementsAre(1, 0, 0, 1, 1, 1));
  EXPECT_THAT(load(bmp(1, 1, 32, 3, with_alpha, {}, packed({0xFF00}, 4)), {1, 1, 3}),
              ElementsAre(1, 0, 0));
  EXPECT_THAT(load(bmp(2, 1, 4, 0, {}, greys, packed({0x10, 0}, 4)), {2, 1, 1}), ElementsAre(0, 1));
  EXPECT_THAT(load(bmp(-2, 1, 4, 0, {}, greys, packed({0x10, 0}, 4)), {2, 1, 1}),
              ElementsAre(1, 0));
  // Three unpacked pixels and a run of one, the end of the row, a jump over two, and a run of two.
  EXPECT_THAT(load(bmp(2, 4, 8, 1, {}, greys,
                       packed({0, 3, 1, 0, 1, 0, 1, 1, 0, 0, 0, 2, 2, 0, 2, 1, 0, 1}, 1)),
                   {2, 4, 1}),
              ElementsAre(0, 0, 1, 1, 1, 0, 1, 1));
  EXPECT_THAT(load(bmp(1, 3, 4, 2, {}, greys, packed({3, 0x10, 0, 1}, 1)), {1, 3, 1}),
              ElementsAre(1, 0, 1));
}

// Away from the edges, a triangle filter of any width gives a ramp's value at the pixel's centre.
TEST_F(Pictures, ResizingKeepsARampAndAThinLine) {
  const ImageShape shape{30, 60, 3};
  const std::string ramp = png(shape, draw(shape, [](int64_t r, int64_t c, int64_t k) {
                                 return 4 * (k == 0 ? c : k == 1 ? r : 0);
                               }));
  const std::vector<float> pixels = load(ramp, {60, 20, 3});
  const float* middle = &pixels[(31 * 20 + 10) * 3];
  EXPECT_THAT(std::vector(middle, middle + 3),
              Pointwise(FloatNear(1e-5F), {4 * 31 / 255.0F, 4 * 15.25F / 255, 0.0F}));
  EXPECT_THAT(load(png({1, 9, 1}, packed({0, 0, 0, 255, 0, 0, 0, 0, 0}, 1)), {1, 3, 1}),
              Pointwise(FloatNear(1e-6F), {1 / 9.0F, 2 / 9.0F, 0.0F}));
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
      {bmp(9, 9, 24, 0, {}, {}, "too few"), "damaged BMP: it is cut short"},
      {bmp(7000, 7000, 8, 1, {}, {0}, packed({0, 1}, 1)), "damaged BMP: it is cut short"},
      {bmp(100'000, 100'000, 8, 1, {}, {0}, ""), "the limit is"},
      {bmp(1, 1, 8, 0, {}, {0}, "\x01"), "not in its palette"},
      {bmp(1, 1, 0, 4, {}, {}, ""), "compression 4"},
      {read_file(source_path("tests/reference/pictures/lossy.webp")).substr(0, 60), "damaged WebP"},
      {"words", "not a PNG, JPEG, BMP or WebP"},
      {"GIF89a", "a GIF picture; save it as"}};
  for (const auto& bad : cases)
    EXPECT_THAT(error_of([&] { load(bad.first, kDigit); }), HasSubstr(bad.second));
}

}  // namespace
}  // namespace weft::test
