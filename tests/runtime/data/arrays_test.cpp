#include "runtime/data/arrays/arrays.h"

#include <gmock/gmock.h>

#include <numeric>

#include "runtime/data/arrays/npy.h"
#include "tests/runtime/data/samples.h"
#include "tests/support/support.h"

namespace weft::test {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

TEST(Npy, ReadsWhatNumpyWrites) {
  int files = 0;
  for (const auto& entry : list_folder(source_path("tests/reference/npy"))) {
    SCOPED_TRACE(entry.path().string());
    const NpyFile file(entry);
    ASSERT_EQ(file.examples(), 2);
    ASSERT_THAT(file.example_shape(), ElementsAre(3, 2));
    const std::string name = entry.path().filename();
    std::vector<float> floats(6);
    std::vector<int32_t> integers(6);
    file.read(1, floats);
    file.read(1, integers);
    for (int i = 0; i < 6; ++i) {
      const int value = name.starts_with("bool")   ? i % 2
                        : name.starts_with("uint") ? 206 + i
                                                   : -6 - i;
      EXPECT_EQ(floats[i], value);
      EXPECT_EQ(integers[i], value);
    }
    ++files;
  }
  EXPECT_EQ(files, 12);
}

class ArrayFolder : public testing::Test {
 protected:
  // Example i has the one value first + i.
  void write(const std::string& name, int count, int first = 0) {
    std::vector<int32_t> values(count);
    std::iota(values.begin(), values.end(), first);
    write_file(folder / name, npy("<i4", {count, 1}, bytes_of(values)));
  }
  std::unique_ptr<Dataset> open() const { return open_arrays(request, fields); }
  std::vector<int32_t> values(Split split) const {
    const auto data = open();
    std::vector<int32_t> all(split == Split::train ? data->info().train_examples
                                                   : data->info().test_examples);
    for (size_t i = 0; i < all.size(); ++i) {
      const std::array places = {reinterpret_cast<std::byte*>(&all[i])};
      data->read(split, static_cast<int64_t>(i), 0, {fields, places});
    }
    return all;
  }
  std::string refusal(const std::string& content) {
    write_file(folder / "train/x.npy", content);
    return error_of([&] { values(Split::train); });
  }

  ScratchFolder folder;
  DataRequest request{.path = folder.path()};
  Fields fields = {{"x", {}, DType::i32}};
};

TEST_F(ArrayFolder, FindsTheSplitsAsPeopleNameThem) {
  for (const auto& [train, test] : {std::pair("X_train.npy", "X_test.NPY"),
                                    {"train-x.npy", "val-x.npy"},
                                    {"Train/x.npy", "validation/x.npy"},
                                    {"x.npy", "test/x.npy"}}) {
    for (const auto& entry : list_folder(folder.path())) remove_all(entry.path());
    write(train, 3);
    write(test, 2, 10);
    write("extra.npy", 1);
    EXPECT_THAT(values(Split::train), ElementsAre(0, 1, 2)) << train;
    EXPECT_THAT(values(Split::test), ElementsAre(10, 11)) << test;
    EXPECT_THAT(open()->info().notes,
                ElementsAre(std::string("The training split is ") + train + ".",
                            std::string("The test split is ") + test + ".",
                            HasSubstr("Passed over extra.npy")));
  }
  write("x_test.npy", 2);
  EXPECT_THAT(error_of([&] { open(); }), HasSubstr("both hold the field 'x'"));
}

TEST_F(ArrayFolder, AFieldMayBeNamedLikeASplit) {
  fields[0].name = "valid";
  write("valid.npy", 3);
  write("valid_test.npy", 2, 10);
  EXPECT_THAT(values(Split::train), ElementsAre(0, 1, 2));
  EXPECT_THAT(values(Split::test), ElementsAre(10, 11));
}

TEST_F(ArrayFolder, HoldsOutATenthAndKeepsTheOrder) {
  write("x.npy", 95);
  const std::vector<int32_t> train = values(Split::train), test = values(Split::test);
  EXPECT_EQ(test.size(), 9);
  std::vector<int32_t> merged, all(95);
  std::ranges::merge(train, test, std::back_inserter(merged));
  std::iota(all.begin(), all.end(), 0);
  EXPECT_EQ(merged, all);

  // A run is tested on its own hold-out, and on all of any other files.
  request.former = open()->info();
  request.seed = 7;
  EXPECT_EQ(values(Split::train), train);
  request.needs_train = false;
  EXPECT_EQ(values(Split::test), test);
  request.holds_out = false;
  EXPECT_EQ(values(Split::test), all);
  request.holds_out = true;
  write("x.npy", 95, 1);
  EXPECT_EQ(values(Split::test).size(), 95);
}

TEST_F(ArrayFolder, RefusesByName) {
  write("test/x.npy", 1);
  const std::string eight(8, '\1');
  EXPECT_THAT(refusal(""), HasSubstr("is empty"));
  EXPECT_THAT(refusal("1,2,3,4,5,6,7,8\n"), HasSubstr("numpy.save"));
  EXPECT_THAT(refusal(npy("<i4", {3}, eight)), HasSubstr("is cut short"));
  EXPECT_THAT(refusal(npy("<i4", {1}, eight)), HasSubstr("more than one array"));
  EXPECT_THAT(refusal(npy("<i4", {1'000'000'000'000, 1'000'000'000'000}, eight)),
              HasSubstr("is cut short"));
  EXPECT_THAT(refusal(npy("<i4", {0}, "")), HasSubstr("empty array"));
  EXPECT_THAT(refusal(npy("<i8", {}, eight)), HasSubstr("first dimension"));
  EXPECT_THAT(refusal(npy("|O", {1}, eight)), HasSubstr("Python objects"));
  EXPECT_THAT(refusal(npy("<U2", {1}, eight)), HasSubstr("<U2"));
  EXPECT_THAT(refusal(npy("<i4", {1, 2}, eight)),
              HasSubstr("the shape [2], but the field 'x' is []"));
  EXPECT_THAT(refusal(npy("<i8", {1}, eight)), HasSubstr("whole numbers of 32 bits"));
  EXPECT_THAT(refusal(npy("<f4", {1}, bytes_of(std::array{0.5F}))), HasSubstr("0.5 in row 0"));
  fields.push_back({"y"});
  write("train/x.npy", 3);
  write_file(folder / "train/y.npz", "PK");
  EXPECT_THAT(error_of([&] { open(); }), testing::AllOf(HasSubstr("no y.npy"), HasSubstr("y.npz")));
  write("train/y.npy", 4);
  EXPECT_THAT(error_of([&] { open(); }), HasSubstr("has 4 examples, but"));
}

}  // namespace
}  // namespace weft::test
