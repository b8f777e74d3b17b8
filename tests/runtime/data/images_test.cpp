// IDX, LMDB and class folders, and how they are found.
#include <gmock/gmock.h>

#include <bit>
#include <set>

#include "layouts/messages.h"
#include "tests/runtime/data/reading.h"
#include "tests/support/support.h"

namespace weft::test {
namespace {

namespace fs = std::filesystem;
using testing::AllOf;
using testing::Contains;
using testing::ElementsAre;
using testing::HasSubstr;

std::multiset<std::pair<int, std::string>> unordered(const Images& images) {
  std::multiset<std::pair<int, std::string>> set;
  for (size_t i = 0; i < images.labels.size(); ++i) set.emplace(images.labels[i], images.pixels[i]);
  return set;
}

class ImageData : public testing::Test {
 protected:
  std::unique_ptr<Dataset> open(std::string_view name, const ImageOptions& request = {}) const {
    return open_image_data(folder / name, request);
  }
  std::string refusal(std::string_view name, const ImageOptions& request = {}) const {
    try {
      open(name, request);
    } catch (const InputError& error) {
      return error.what();
    }
    return "no error";
  }
  void expect_both_splits(std::string_view name) const {
    SCOPED_TRACE(name);
    const auto dataset = open(name);
    EXPECT_TRUE(images_of(*dataset, Split::train) == train);
    EXPECT_TRUE(images_of(*dataset, Split::test) == test);
  }
  void write_both(const std::string& prefix) const {
    write_idx(folder / (prefix + "train"), train);
    write_idx(folder / (prefix + "t10k"), test);
  }

  ScratchFolder folder;
  Images train = random_images(30, {5, 6, 1}, 3, 1);
  Images test = random_images(7, {5, 6, 1}, 3, 2);
};

TEST_F(ImageData, IdxIsFoundUnderTheNamesInUse) {
  write_both("plain/");
  write_both("torch/MNIST/raw/");
  write_file(folder / "torch/MNIST/raw/train-images-idx3-ubyte.gz", gzip(idx_images(train)));
  write_file(folder / "torch/MNIST/raw/._train-images-idx3-ubyte", "junk");
  write_file(folder / "torch/README.md", "1, 2, 3");
  write_file(folder / "torch/plots/loss.png", png({1, 1, 1}, "a"));
  for (const auto& [split, images] : {std::pair("train", train), std::pair("test", test)}) {
    write_file(folder / fmt::format("dots/{}-images.idx3-ubyte", split), gzip(idx_images(images)));
    write_file(folder / fmt::format("dots/{}-labels.idx1-ubyte.gz", split), idx_labels(images));
    write_file(folder / fmt::format("kaggle/{0}-images-idx3-ubyte/{0}-images-idx3-ubyte", split),
               idx_images(images));
    write_file(folder / fmt::format("kaggle/{0}-labels-idx1-ubyte/{0}-labels-idx1-ubyte", split),
               idx_labels(images));
    write_file(folder / fmt::format("nested/{}/images", split), idx_images(images));
    write_file(folder / fmt::format("nested/{}/labels", split), idx_labels(images));
  }
  for (const char* name : {"plain", "plain/", "torch", "dots", "kaggle", "nested",
                           "plain/train-images-idx3-ubyte", "plain/train-labels-idx1-ubyte"}) {
    expect_both_splits(name);
    EXPECT_EQ(open(name)->info().fingerprint, open("plain")->info().fingerprint);
  }
  EXPECT_TRUE(images_of(*open("plain/t10k-images-idx3-ubyte", {.needs_train = false}),
                        Split::test) == test);
}

TEST_F(ImageData, OneChangedPixelChangesTheFingerprint) {
  write_both("a/");
  ++train.pixels[17][8];
  write_both("b/");
  EXPECT_NE(open("a")->info().fingerprint, open("b")->info().fingerprint);
}

TEST_F(ImageData, SeveralSetsInOneFolderNeedAChoice) {
  write_both("emnist-letters-");
  write_idx(folder / "emnist-digits-train", test);
  EXPECT_THAT(refusal(""),
              AllOf(HasSubstr("several data sets"), HasSubstr("emnist-digits-train-images")));
  expect_both_splits("emnist-letters-train-images-idx3-ubyte");
}

TEST_F(ImageData, IdxHoldsEveryType) {
  const std::vector<std::pair<int, std::function<std::string(int)>>> types = {
      {0x0B, [](int v) { return big_endian(v, 2); }},
      {0x0C, [](int v) { return big_endian(v, 4); }},
      {0x0D, [](int v) { return big_endian(std::bit_cast<uint32_t>(static_cast<float>(v)), 4); }},
      {0x0E, [](int v) { return big_endian(std::bit_cast<uint64_t>(v / 255.0), 8); }}};
  write_both("");
  for (const auto& [type, encode] : types) {
    std::string images = idx_images(train).substr(0, 16);
    std::string labels = idx_labels(train).substr(0, 8);
    images[2] = static_cast<char>(type);
    labels[2] = 0x0C;
    for (const uint8_t pixel : join(train.pixels, "")) images += encode(pixel);
    for (const int label : train.labels) labels += big_endian(label, 4);
    write_file(folder / "train-images-idx3-ubyte", images);
    write_file(folder / "train-labels-idx1-ubyte", labels);
    expect_both_splits("");
  }
}

TEST_F(ImageData, ABadFileIsNamedWithItsCause) {
  for (const std::string name :
       {"train-images-idx3-ubyte", "t10k-labels-idx1-ubyte", "t10k-images-idx3-ubyte"}) {
    write_both("");
    const std::string good = read_file(folder / name);
    std::string flipped = gzip(good);
    flipped[flipped.size() - 6] ^= 1;
    const std::pair<std::string, const char*> cases[] = {
        {"<!DOCTYPE html>\n<title>404</title>", "HTML"},
        {"", "empty"},
        {good.substr(0, good.size() - 1), "cut short"},
        {good.substr(0, 6), "cut short"},
        {good.substr(0, 2), "cut short"},
        {gzip(good).substr(0, 20), "cut short"},
        {flipped, "damaged"},
        {good.substr(0, 4) + std::string(12, '\xFF'), "cut short"}};
    for (const auto& [content, cause] : cases) {
      write_file(folder / name, content);
      EXPECT_THAT(refusal(""), AllOf(HasSubstr(name), HasSubstr(cause)));
    }
  }
}

TEST_F(ImageData, MissingAndMismatchedFilesAreRefused) {
  EXPECT_THAT(refusal("nothing"), HasSubstr("no such file"));
  EXPECT_THAT(refusal(""), HasSubstr("holds no image data"));
  write_file(folder / "train-images-idx3-ubyte", idx_images(train));
  EXPECT_THAT(refusal(""), HasSubstr("no file of labels"));
  write_file(folder / "train-labels-idx1-ubyte", idx_labels(test));
  EXPECT_THAT(refusal(""), AllOf(HasSubstr("30 images"), HasSubstr("7 labels")));
  write_idx(folder / "train", train);
  write_idx(folder / "test", random_images(2, {6, 5, 1}, 2, 0));
  EXPECT_THAT(refusal(""), AllOf(HasSubstr("6x5x1"), HasSubstr("5x6x1")));
}

TEST_F(ImageData, LabelsFromOneTo26) {
  for (size_t i = 0; i < train.labels.size(); ++i) train.labels[i] = static_cast<int>(1 + i % 26);
  write_both("");
  EXPECT_EQ(open("")->info().sizes.at("classes"), 27);
  EXPECT_THAT(refusal("", {.classes = 26}),
              HasSubstr("train-labels-idx1-ubyte, record 26: the label is 26"));
}

TEST_F(ImageData, AHoldOutIsSeededAndAnnounced) {
  write_idx(folder / "all/digits", train);
  const auto dataset = open("all", {.seed = 1});
  EXPECT_THAT(dataset->info().notes, Contains(HasSubstr("3 of its 30 examples are held out")));
  const Images held = images_of(*dataset, Split::test);
  auto all = unordered(images_of(*dataset, Split::train));
  all.merge(unordered(held));
  EXPECT_TRUE(all == unordered(train));
  EXPECT_FALSE(held == images_of(*open("all", {.seed = 2}), Split::test));

  // Testing a model on its own data must not use what it was trained on; other data is all fair.
  const ImageOptions testing{
      .seed = 1, .needs_train = false, .former = {.fingerprint = dataset->info().fingerprint}};
  EXPECT_TRUE(held == images_of(*open("all", testing), Split::test));
  write_idx(folder / "other/digits", test);
  EXPECT_TRUE(test == images_of(*open("other", testing), Split::test));
}

TEST_F(ImageData, LmdbHoldsBothKindsOfRecord) {
  for (const ImageShape shape : {ImageShape{5, 6, 1}, ImageShape{40, 41, 3}}) {
    train = random_images(30, shape, 3, 1);
    test = random_images(7, shape, 3, 2);
    for (const Records records :
         {Records::caffe, Records::caffe_encoded, Records::caffe2, Records::caffe2_channels_last}) {
      fs::remove_all(folder / "db");
      write_lmdb(folder / "db/mnist-train-nchw-lmdb", train, records);
      write_lmdb(folder / "db/mnist-test-nchw-lmdb", test, records);
      for (const char* name :
           {"db", "db/mnist-train-nchw-lmdb/", "db/mnist-train-nchw-lmdb/data.mdb"})
        expect_both_splits(name);
    }
  }
}

TEST_F(ImageData, LmdbNeedsNoLockAndWritesNothing) {
  write_lmdb(folder / "db", train, Records::caffe);
  fs::remove(folder / "db/lock.mdb");
  EXPECT_EQ(open("db")->info().train_examples, 27);
  EXPECT_FALSE(fs::exists(folder / "db/lock.mdb"));
  fs::create_directory(folder / "db/lock.mdb");  // Not even root can lock this.
  EXPECT_EQ(open("db")->info().train_examples, 27);
}

TEST_F(ImageData, ABadRecordIsNamedByItsKey) {
  const std::string good = caffe_datum(train, 0);
  const std::pair<std::string, const char*> cases[] = {
      {"hello", "neither Caffe's"},
      {good + number_field(2, 9), "30 pixel values"},
      {good + number_field(5, -1), "label is '-1'"},
      {good + number_field(5, 7), "label is 7"},
      {caffe_datum(random_images(1, {3, 3, 1}, 1, 0), 0), "3x3x1"},
      {caffe2_tensors(train, 0).substr(0, 20), "damaged"}};
  for (const auto& [record, cause] : cases) {
    fs::remove_all(folder / "db");
    write_lmdb(folder / "db", {good, good, record});
    EXPECT_THAT(refusal("db", {.classes = 3}),
                AllOf(HasSubstr("data.mdb, key '00000002'"), HasSubstr(cause)));
  }
}

// LMDB keeps a value that is larger than a page apart from its key.
TEST_F(ImageData, ALargeRecordIsNamedByItsKey) {
  const std::string good = caffe_datum(random_images(1, {40, 41, 3}, 1, 0), 0);
  std::vector<std::string> records(300, good);
  records[271] += number_field(5, 7);
  write_lmdb(folder / "db", records);
  EXPECT_THAT(refusal("db", {.classes = 3}), HasSubstr("key '00000271': the label is 7"));
}

TEST_F(ImageData, ABadDatabaseIsRefused) {
  write_lmdb(folder / "empty", {});
  EXPECT_THAT(refusal("empty"), HasSubstr("no records"));
  write_lmdb(folder / "db", train, Records::caffe, 20);
  const std::string good = read_file(folder / "db/data.mdb");
  write_file(folder / "db/data.mdb", good.substr(0, good.size() - 5000));
  EXPECT_THAT(refusal("db"), HasSubstr("cut short"));
  write_file(folder / "db/data.mdb", "<html>");
  EXPECT_THAT(refusal("db"), HasSubstr("HTML"));
  for (const char filler : {'\0', '\xFF', 'x'}) {
    write_file(folder / "db/data.mdb",
               good.substr(0, 3 * 4096) + std::string(good.size() - 3 * 4096, filler));
    EXPECT_THAT(refusal("db"), HasSubstr("data.mdb"));
  }
}

TEST_F(ImageData, ClassFoldersIgnoreStrayFiles) {
  write_class_folders(folder / "training", train);
  write_class_folders(folder / "val", test);
  for (const char* stray :
       {".DS_Store", "training/.DS_Store", "training/0/._000000-0.png", "training/1/Thumbs.db",
        "training/2/notes.txt", "training/.ipynb_checkpoints/a.png", "__MACOSX/training/0/a.png",
        "labels.csv"}) {
    write_file(folder / stray, "1,2\n");
  }
  const auto dataset = open("");
  EXPECT_EQ(dataset->info().sizes.at("classes"), 3);
  EXPECT_TRUE(unordered(images_of(*dataset, Split::train)) == unordered(train));
  EXPECT_TRUE(unordered(images_of(*dataset, Split::test)) == unordered(test));
}

TEST_F(ImageData, NamedClassesKeepTheirNumbersWhereSomeAreMissing) {
  const std::string picture = png(train.shape, train.pixels[0]);
  for (const char* name :
       {"train/car/a.png", "train/train/b.PNG", "train/<b>x/c.png", "test/train/d.png"})
    write_file(folder / name, picture);
  const DataInfo info = open("")->info();
  EXPECT_THAT(info.class_names, ElementsAre("<b>x", "car", "train"));
  EXPECT_THAT(images_of(*open(""), Split::test).labels, ElementsAre(2));
  EXPECT_THAT(
      images_of(*open("test", {.needs_train = false, .former = {.class_names = info.class_names}}),
                Split::test)
          .labels,
      ElementsAre(2));
  write_file(folder / "test/cat/e.png", picture);
  EXPECT_THAT(refusal(""), HasSubstr("class 'cat'"));
}

TEST_F(ImageData, PicturesOfOtherSizesAndKindsAreBroughtToOne) {
  write_file(folder / "a/1.png", png({4, 4, 1}, std::string(16, 100)));
  write_file(folder / "a/2.png", png({4, 4, 3}, std::string(48, 100)));
  write_file(folder / "b/3.jpg", jpeg({64, 40, 3}, std::string(64 * 40 * 3, 100)));
  const auto dataset = open("");
  EXPECT_EQ(shape_of(dataset->info()), (ImageShape{4, 4, 1}));
  EXPECT_THAT(dataset->info().notes, Contains(HasSubstr("resized")));
  for (const Split split : {Split::train, Split::test})
    EXPECT_THAT(images_of(*dataset, split).pixels, testing::Each(std::string(16, 100)));
  write_file(folder / "b/4.png", png({1, 1, 3}, "\x10\x80\xF0"));
  EXPECT_EQ(shape_of(open("")->info()), (ImageShape{4, 4, 3}));
  write_file(folder / "b/5.png", "");
  EXPECT_THAT(refusal(""), HasSubstr("b/5.png is empty"));
}

TEST(Mnist, HasItsKnownContent) {
  const auto path = data_path("data/mnist");
  if (!path) GTEST_SKIP() << "$WEFT_TEST_DATA has no data/mnist";
  const auto dataset = open_image_data(*path);
  const DataInfo info = dataset->info();
  EXPECT_EQ(std::tuple(info.train_examples, info.test_examples, info.sizes.at("classes")),
            std::tuple(60000, 10000, 10));
  EXPECT_EQ(info.saved.at("dark_background"), "true");
  EXPECT_DOUBLE_EQ(std::stod(info.saved.at("figure_share")), 20.0 / 28);
  EXPECT_THAT(images_of(*dataset, Split::train, 5).labels, ElementsAre(5, 0, 4, 1, 9));
}

}  // namespace
}  // namespace weft::test
