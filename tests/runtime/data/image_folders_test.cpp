// CIFAR, folders of pictures in the layouts that people have, and what a run is told about them.
#include <gmock/gmock.h>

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

class ImageFolders : public testing::Test {
 protected:
  void pictures(const Names& folders, int count) const {
    for (const std::string& name : folders) {
      for (int i = 0; i < count; ++i)
        write_file(folder / fmt::format("{}/{}.png", name, i), png({2, 2, 1}, "loom"));
    }
  }
  DataInfo info(std::string_view name) const { return open_image_data(folder / name)->info(); }
  std::string notes(std::string_view name) const { return join(info(name).notes, "\n"); }
  std::string refusal(std::string_view name) const {
    return error_of([&] { info(name); });
  }

  ScratchFolder folder;
};

TEST_F(ImageFolders, LinkedFoldersAreReadOnce) {
  pictures({"set/train/ant", "set/train/bee", "set/train/cat", "elsewhere"}, 20);
  pictures({"set/val/ant", "set/val/bee"}, 1);
  fs::create_symlink("../../../elsewhere", folder / "set/train/ant/more");
  EXPECT_EQ(info("set").train_examples, 80);
  fs::create_symlink("more", folder / "set/train/ant/twice");
  fs::create_symlink("..", folder / "set/train/bee/up");
  fs::create_symlink("../set", folder / "elsewhere/back");
  EXPECT_THAT(notes("set"),
              AllOf(HasSubstr("80 examples are in 3 classes: ant (40), bee (20), cat (20)."),
                    HasSubstr("train/bee/up: a link that leads back"),
                    HasSubstr("train/ant/twice: a folder that has been read")));
}

TEST_F(ImageFolders, TinyImageNetHasNoLabelledTestSplit) {
  pictures(
      {"train/ant/images", "train/bee/images", "train/cat/images", "val/images", "test/images"},
      20);
  write_file(folder / "train/ant/boxes.txt", "0.png 0 0 1 1\n");
  write_file(folder / "val/val_annotations.txt", "0.png\tant\t0\t0\t1\t1\n");
  EXPECT_EQ(std::pair(info("").train_examples, info("").test_examples), std::pair(54L, 6L));
  EXPECT_THAT(notes(""),
              AllOf(HasSubstr("60 examples are in 3 classes"), HasSubstr("val has no labels"),
                    HasSubstr("test has no labels"), HasSubstr("boxes.txt: plain text")));
}

TEST_F(ImageFolders, ClassesMayBeNestedOrWrapped) {
  pictures({"a/ant/images", "a/bee/images", "a/train/images"}, 2);
  EXPECT_THAT(info("a").class_names, ElementsAre("ant", "bee", "train"));
  pictures({"b/ant/1", "b/ant/2", "b/bee/3", "b/bee/4"}, 2);
  EXPECT_THAT(notes("b"), HasSubstr("ant (4), bee (4)."));
  pictures({"c/train/ant/1", "c/train/ant/2", "c/train/bee/1/x/y/z/w/v", "c/test/ant"}, 2);
  EXPECT_THAT(notes("c"), HasSubstr("ant (4), bee (2)."));
  pictures({"d/train/images/ant", "d/train/images/bee", "d/val/images/ant", "d/val/images/bee",
            "d/plots"},
           2);
  EXPECT_THAT(notes("d"),
              AllOf(HasSubstr("test split is val/images."), HasSubstr("Passed over plots")));
  pictures({"g/train/train/ant", "g/train/train/bee", "g/test/test"}, 2);
  EXPECT_THAT(notes("g"), AllOf(HasSubstr("ant (2), bee (2)."), HasSubstr("test has no labels")));
  pictures({"h/train", "h/val", "i/train/cats and dogs"}, 2);
  EXPECT_THAT(notes("h"), HasSubstr("Warning: the classes are named like splits"));
  EXPECT_THAT(notes("i"), HasSubstr("Warning: all examples are of one class"));
  pictures({"e/one/ant", "e/one/bee", "e/two/ant", "e/two/bee"}, 2);
  EXPECT_THAT(refusal("e"), HasSubstr("several data sets"));
  pictures({"f/train/0", "f/train/1", "f/test/ant", "f/test/bee"}, 2);
  EXPECT_THAT(refusal("f"), HasSubstr("numbers its classes"));
}

TEST_F(ImageFolders, PlotsDoNotDisplaceACsv) {
  write_file(folder / "a/digits.csv", csv(random_images(9, {5, 5, 1}, 3, 0)));
  pictures({"a/figures", "a/runs/one"}, 2);
  EXPECT_EQ(info("a").format, "CSV");
}

TEST_F(ImageFolders, ContentDecidesHowAPictureIsRead) {
  const auto copy = [&](const char* name, const char* to) {
    write_file(folder / to, read_file(source_path("tests/reference/pictures") / name));
  };
  copy("rgb.bmp", "train/ant/misnamed.jpg");
  copy("rgb.bmp", "train/bee/A.BMP");
  copy("turned.webp", "train/cat/a.webp");
  copy("rgb.bmp.png", "train/cat/b.png_large");
  copy("rgb.bmp.png", "test/cat/a.png");
  write_file(folder / "train/dog/a.gif", "GIF89a");
  const auto dataset = open_image_data(folder.path());
  const Images train = images_of(*dataset, Split::train);
  EXPECT_THAT(train.labels, ElementsAre(0, 1, 2, 2));
  for (const int i : {0, 1, 3})
    EXPECT_EQ(train.pixels[i], images_of(*dataset, Split::test).pixels[0]);
  EXPECT_THAT(notes(""),
              AllOf(HasSubstr("a.gif: a GIF picture"), HasSubstr("train/dog: a folder without")));
}

TEST_F(ImageFolders, NearTwinsAreWarnedOf) {
  std::string rows = "label,a,b,c,d\n";
  for (const char* label : {"cat", "car", "cat", "CAT", "dog", "sea lion", "sea_lions"})
    rows += fmt::format("{},1,2,3,4\n", label);
  write_file(folder / "a.csv", rows);
  Names warnings = info("a.csv").notes;
  EXPECT_THAT(warnings, Contains(HasSubstr("6 classes: CAT (1), car (1), cat (2), dog (1), sea")));
  std::erase_if(warnings, [](const std::string& note) { return !note.starts_with("Warning"); });
  EXPECT_THAT(warnings,
              ElementsAre(HasSubstr("CAT (1) and cat (2)"), HasSubstr("sea lion (1) and")));
}

TEST_F(ImageFolders, CifarIsReadInBothForms) {
  const Images train = random_images(6, {32, 32, 3}, 3, 1);
  const Images test = random_images(2, {32, 32, 3}, 2, 2);
  const std::string records = cifar(train, false);
  write_file(folder / "ten/batches/data_batch_1.bin", records.substr(0, 2 * 3073));
  write_file(folder / "ten/batches/data_batch_2.bin", records.substr(2 * 3073));
  write_file(folder / "ten/batches/test_batch.bin", cifar(test, false));
  write_file(folder / "ten/batches/batches.meta.txt", "plane\r\ncar\r\nbird\r\n\r\n");
  write_file(folder / "hundred/train.bin", cifar(train, true));
  write_file(folder / "hundred/test.bin", cifar(test, true));
  for (const char* name : {"ten", "hundred", "hundred/train.bin"}) {
    const auto dataset = open_image_data(folder / name);
    EXPECT_TRUE(images_of(*dataset, Split::train) == train) << name;
    EXPECT_TRUE(images_of(*dataset, Split::test) == test) << name;
  }
  EXPECT_THAT(info("ten").class_names, ElementsAre("plane", "car", "bird"));
  const std::pair<std::string, const char*> cases[] = {
      {records.substr(0, 4000), "record 2: the file is cut short"},
      {"\x0B" + records.substr(1), "record 1: the label is 11"},
      {"<html>", "HTML"},
      {"", "empty"}};
  for (const auto& [content, cause] : cases) {
    write_file(folder / "ten/batches/data_batch_2.bin", content);
    EXPECT_THAT(refusal("ten"), AllOf(HasSubstr("data_batch_2.bin"), HasSubstr(cause)));
  }
  write_file(folder / "python/data_batch_1", "\x80\x02}q\x01(U\x0B");
  EXPECT_THAT(refusal("python"), HasSubstr("CIFAR's binary version"));
  write_file(folder / "hub/train-00000.parquet", "PAR1\x15\x04");
  EXPECT_THAT(refusal("hub"), HasSubstr("train-00000.parquet: a Parquet file"));
}

}  // namespace
}  // namespace weft::test
