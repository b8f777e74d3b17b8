#include "runtime/files/safetensors.h"

#include <gmock/gmock.h>
#include <sys/resource.h>

#include <cmath>
#include <csignal>
#include <numeric>
#include <random>

#include "layouts/messages.h"
#include "tests/support/support.h"

namespace weft::test {
namespace {

namespace fs = std::filesystem;
using testing::ElementsAre;
using testing::HasSubstr;

std::string stored(const std::string& header, std::string_view data = "") {
  return std::string(bytes_of(std::array<uint64_t, 1>{header.size()})) + header + std::string(data);
}

std::string one_tensor(const std::string& name, const std::string& dtype, size_t count,
                       std::string_view data) {
  return stored(fmt::format(R"({{"{}":{{"dtype":"{}","shape":[{}],"data_offsets":[0,{}]}}}})", name,
                            dtype, count, data.size()),
                data);
}

std::vector<float> read_all(const fs::path& path, const std::string& name) {
  const TensorFiles files(path);
  const int64_t count = files.find(name)->elements();
  std::vector<float> values(count);
  files.read(name, {count}, {{0, count}}, values);
  return values;
}

TEST(Safetensors, AnyBoxOfAnyViewIsReadDensely) {
  const ScratchFolder folder;
  std::vector<float> values(6 * 20 * 1500);
  std::iota(values.begin(), values.end(), 0.0F);
  SafetensorsWriter writer(folder / "model.safetensors",
                           {{"z", "F32", {}}, {"w", "F32", {120, 1500}}}, {{"format", "pt"}});
  writer.append(std::as_bytes(std::span(values).subspan(7, 1)));
  writer.append(std::as_bytes(std::span(values)));
  EXPECT_FALSE(fs::exists(folder / "model.safetensors"));
  writer.commit();

  const TensorFiles files(folder.path());
  EXPECT_THAT(files.names(), ElementsAre("w", "z"));
  EXPECT_EQ(files.metadata().at("format"), "pt");
  float scalar = 0;
  files.read("z", {}, {}, {&scalar, 1});
  EXPECT_EQ(scalar, 7);
  std::mt19937 random(1);
  const std::vector<int64_t> view = {6, 20, 1500};
  for (int round = 0; round < 60; ++round) {
    Box box;
    for (const int64_t size : view) {
      const int64_t a = random() % (size + 1);
      const int64_t b = random() % (size + 1);
      box.push_back(random() % 3 == 0 ? Range{0, size} : Range{std::min(a, b), std::max(a, b)});
    }
    std::vector<float> expected;
    for (int64_t i = box[0].begin; i < box[0].end; ++i) {
      for (int64_t j = box[1].begin; j < box[1].end; ++j) {
        for (int64_t k = box[2].begin; k < box[2].end; ++k)
          expected.push_back(values[(i * 20 + j) * 1500 + k]);
      }
    }
    std::vector<float> got(expected.size());
    files.read("w", view, box, got);
    ASSERT_TRUE(got == expected) << round;
  }
}

TEST(Safetensors, OtherFloatsAreConverted) {
  const ScratchFolder folder;
  const auto convert = [&](const std::string& dtype, const auto& values) {
    write_file(folder / "t", one_tensor("t", dtype, values.size(), bytes_of(values)));
    return read_all(folder / "t", "t");
  };
  EXPECT_THAT(convert("F16", std::vector<uint16_t>{0x3C00, 0xC100, 0x0001, 0x7BFF, 0xFC00}),
              ElementsAre(1, -2.5, 0x1p-24, 65504, -INFINITY));
  EXPECT_THAT(convert("BF16", std::vector<uint16_t>{0x3F80, 0xC020}), ElementsAre(1, -2.5));
  EXPECT_THAT(convert("F64", std::vector<double>{0.1}), ElementsAre(0.1F));
  EXPECT_THAT(error_of([&] { convert("I64", std::vector<int64_t>{1}); }),
              HasSubstr("'t' has the type I64"));
}

TEST(Safetensors, ShardsMayBeLinksButNotPaths) {
  const ScratchFolder folder;
  write_file(folder / "blobs/1", one_tensor("a", "F32", 1, bytes_of(std::vector<float>{4})));
  write_file(folder / "model/two", one_tensor("b", "F32", 1, bytes_of(std::vector<float>{5})));
  fs::create_symlink("../blobs/1", folder / "model/one");
  const auto read_from = [&](const std::string& shard) {
    write_file(folder / "model/model.safetensors.index.json",
               R"({"weight_map": {"b": "two", "a": ")" + shard + "\"}}");
    return read_all(folder / "model", "a");
  };
  EXPECT_THAT(read_from("one"), ElementsAre(4));
  EXPECT_THAT(error_of([&] { read_from("../blobs/1"); }), HasSubstr("outside its folder"));
  EXPECT_THAT(error_of([&] { read_from(folder / "blobs/1"); }), HasSubstr("outside its folder"));
  EXPECT_THAT(error_of([&] { read_from("two"); }), HasSubstr("but it is not"));
}

TEST(Safetensors, BadHeadersAreRefused) {
  const ScratchFolder folder;
  const std::string entry = R"({"dtype":"F32","shape":[1],"data_offsets":[0,4]})";
  const std::pair<std::string, const char*> cases[] = {
      {"", "empty"},
      {"version https://git-lfs.github.com/spec/v1", "Git LFS"},
      {std::string(8, '\xFF') + "{}", "limit"},
      {stored("{\"a\":" + entry + "}").substr(0, 20), "cut short"},
      {stored("{\"a\":" + entry + "}", "abc"), "cut short"},
      {stored("{\"a\":" + entry + ",\"b\":" + entry + "}", "abcd"), "overlap"},
      {stored("{\"a\":"), "not valid JSON"},
      {stored("{\"a\":" + std::string(100'000, '[')), "nested"},
      {stored(R"({"a":{"dtype":"F32","shape":[-1],"data_offsets":[0,4]}})"), "no possible size"},
      {stored(R"({"a":{"dtype":"F32","shape":[4294967296,4294967296],"data_offsets":[0,0]}})"),
       "2^48"},
      {one_tensor("a", "F32", 2, "abcd"), "do not span"}};
  for (const auto& [content, cause] : cases) {
    write_file(folder / "t", content);
    EXPECT_THAT(error_of([&] { const TensorFiles files(folder / "t"); }), HasSubstr(cause));
  }
}

TEST(Safetensors, AFailedWriteLeavesTheOldFile) {
  const ScratchFolder folder;
  write_file(folder / "t", "old");
  rlimit before{};
  ASSERT_EQ(getrlimit(RLIMIT_FSIZE, &before), 0);
  const rlimit small{1000, before.rlim_max};
  const auto handler = std::signal(SIGXFSZ, SIG_IGN);
  ASSERT_EQ(setrlimit(RLIMIT_FSIZE, &small), 0);
  const std::string error = error_of([&] {
    SafetensorsWriter(folder / "t", {{"a", "U8", {2000}}}).append(std::vector<std::byte>(2000));
  });
  ASSERT_EQ(setrlimit(RLIMIT_FSIZE, &before), 0);
  std::signal(SIGXFSZ, handler);
  EXPECT_THAT(error, HasSubstr("cannot write " + (folder / "t").string()));
  EXPECT_THAT(error_of([&] {
                SafetensorsWriter(folder / "t", {{"a", "U8", {1}}}).commit();
              }),
              HasSubstr("header says"));
  EXPECT_EQ(read_file(folder / "t"), "old");
  EXPECT_EQ(std::distance(fs::directory_iterator(folder.path()), fs::directory_iterator()), 1);
}

}  // namespace
}  // namespace weft::test
