// Token files in every format, and the ways in which they could be misread.
#include <gmock/gmock.h>
#include <sys/resource.h>

#include <numeric>

#include "layouts/messages.h"
#include "runtime/files/files.h"
#include "tests/runtime/data/reading.h"
#include "tests/support/support.h"

namespace weft::test {
namespace {

using testing::AllOf;
using testing::HasSubstr;

class TokenFiles : public testing::Test {
 protected:
  TokenFiles() { std::iota(tokens.begin(), tokens.end(), 200); }

  std::string file(std::string_view name, std::string_view content) const {
    write_file(folder / name, content);
    return folder / name;
  }
  std::string megatron(const std::string& prefix, int type, int width) const {
    file(prefix + ".idx", megatron_index(type, width, {40, 0, 59, 1}));
    return file(prefix + ".bin", packed(tokens, width));
  }
  // All that is trained on, and then all that is tested.
  static std::vector<int32_t> read(const std::string& path, const std::string& type = "") {
    return tokens_of(*open_text({.path = path, .sizes = sizes(), .token_type = type}));
  }
  static std::string refusal(const std::string& path, const std::string& type = "") {
    return error_of([&] { read(path, type); });
  }
  static Sizes sizes() { return Sizes({{"vocab", 200'000}, {"context", 1}}); }

  ScratchFolder folder;
  std::vector<int32_t> tokens = std::vector<int32_t>(100);
};

TEST_F(TokenFiles, EveryFormatGivesTheSameTokens) {
  std::string big;
  for (const int32_t token : tokens) big += big_endian(token, 4);
  const std::pair<std::string, std::string> forms[] = {
      {file("a.bin", packed(tokens, 2)), ""},
      {file("A.BIN.gz", gzip(packed(tokens, 2))), ""},
      {file("b.bin", packed(tokens, 4)), "uint32"},
      {file("c.bin", packed(tokens, 8)), "int64"},
      {file("no extension", packed(tokens, 2)), "uint16"},
      {file("headerless.npy", packed(tokens, 4)), "uint32"},
      {file("a.npy", npy("<u2", {100}, packed(tokens, 2))), "int64"},
      {file("b.npy", npy("<i4", {1, 100}, packed(tokens, 4))), ""},
      {file("c.npy.gz", gzip(npy("<i8", {100}, packed(tokens, 8)))), ""},
      {file("npy named.bin", npy(">u4", {100}, big)), ""},
      {megatron("m16", 8, 2), ""},
      {megatron("m32", 4, 4), "uint16"},
      {megatron("m64", 5, 8), ""},
      {folder / "m32.idx", ""},
      {folder / "m32", ""}};
  const auto fingerprint = [](const std::string& path, const std::string& type) {
    return open_text({.path = path, .sizes = sizes(), .token_type = type})->info().fingerprint;
  };
  for (const auto& [path, type] : forms) {
    EXPECT_EQ(read(path, type), tokens) << path;
    EXPECT_EQ(fingerprint(path, type), fingerprint(forms[0].first, "")) << path;
  }
}

TEST_F(TokenFiles, TheWidthOfRawTokensIsChecked) {
  EXPECT_THAT(refusal(file("a.bin", packed(tokens, 4))), HasSubstr("--token-type uint32"));
  EXPECT_THAT(refusal(folder / "a.bin", "uint16"), HasSubstr("--token-type uint32"));
  EXPECT_THAT(refusal(file("a.bin", packed(tokens, 8))), HasSubstr("--token-type int64"));
  EXPECT_THAT(refusal(folder / "a.bin", "uint32"), HasSubstr("--token-type int64"));
  EXPECT_THAT(refusal(file("a.bin", packed(tokens, 2)), "uint32"),
              AllOf(HasSubstr("outside the model's vocabulary"), HasSubstr("--token-type")));
  EXPECT_THAT(refusal(file("a.data", packed(tokens, 2))),
              AllOf(HasSubstr("no known format"), HasSubstr("--token-type")));
  tokens[7] = 128'000;  // Its high half is 1.
  EXPECT_THAT(refusal(file("a.bin", packed(tokens, 4))), HasSubstr("--token-type uint32"));
  EXPECT_EQ(read(folder / "a.bin", "uint32"), tokens);
}

// A vocabulary of 4 passes for CIFAR's labels, one of letters for UTF-16, and 0, 264 for IDX.
TEST_F(TokenFiles, RawTokensAreNotTakenForOtherFormats) {
  tokens.resize(3074);
  for (const auto& [least, count] : {std::pair(0, 4), std::pair(97, 26)}) {
    for (size_t i = 0; i < tokens.size(); ++i)
      tokens[i] = least + static_cast<int>(i * 7 / 3 % count);
    EXPECT_EQ(read(file("a.bin", packed(tokens, 2))), tokens);
  }
  EXPECT_THAT(refusal(file("letters", packed(tokens, 2))), HasSubstr("--token-type"));
  tokens[0] = 0, tokens[1] = 264;
  EXPECT_EQ(read(file("a.bin", packed(tokens, 2))), tokens);
}

TEST_F(TokenFiles, ArraysThatAreNoStreamAreRefused) {
  const std::string bytes = packed(tokens, 4);
  EXPECT_THAT(refusal(file("a.npy", npy("<f4", {100}, bytes))), HasSubstr("floats"));
  EXPECT_THAT(refusal(file("a.npy", npy("<i4", {10, 10}, bytes))), HasSubstr("shape (10, 10)"));
  EXPECT_THAT(refusal(folder.path()), HasSubstr("shape (10, 10)"));
  EXPECT_THAT(refusal(file("a.npy", npy("<i4", {101}, bytes))), HasSubstr("cut short"));
  EXPECT_THAT(refusal(file("a.npy", npy("<i4", {99}, bytes))), HasSubstr("damaged"));
  tokens[3] = -100;
  EXPECT_THAT(refusal(file("a.npy", npy("<i2", {100}, packed(tokens, 2)))),
              HasSubstr("token -100 at position 3"));
}

TEST_F(TokenFiles, MegatronsTwoFilesMustAgree) {
  const std::string path = megatron("a", 4, 4);
  const std::string good = read_file(folder / "a.idx");
  const auto with_byte = [&](size_t at, char value) {
    return std::string(good).replace(at, 1, 1, value);
  };
  const std::pair<std::string, const char*> cases[] = {
      {good.substr(0, 20), "cut short"},     {good.substr(0, good.size() - 8), "cut short"},
      {with_byte(9, 2), "version 2"},        {with_byte(17, 7), "not one of integers"},
      {with_byte(25, 0x7F), "cut short"},    {with_byte(34, 41), "sequence 1 does not follow"},
      {with_byte(46, 2), "promises 101"},    {"", "a.idx is empty"},
      {std::string("TNTIDX\0\0", 8), "lazy"}};
  for (const auto& [index, cause] : cases) {
    file("a.idx", index);
    EXPECT_THAT(refusal(path), HasSubstr(cause));
  }
  file("a.idx", good);
  std::filesystem::remove(path);
  EXPECT_THAT(refusal(folder / "a.idx"), HasSubstr("a.bin"));
}

TEST_F(TokenFiles, SplitsAreInNamesOrFolders) {
  const auto part = [&](int first, int count) {
    return npy("<u2", {count}, packed({tokens.begin() + first, tokens.begin() + first + count}, 2));
  };
  file("names/web_train_000001.npy", part(0, 30));
  file("names/web_train_000002.npy", part(30, 50));
  file("names/web_train_000003.npy", "");
  file("names/web_val_000000.npy", part(80, 20));
  file("names/urls.txt", "not the corpus");
  file("folders/Train/a/0.npy", part(0, 30));
  file("folders/Train/b/0.npy", part(30, 50));
  file("folders/Train/b/attention_mask.npy", part(0, 50));
  file("folders/validation/0.npy", part(80, 20));
  file("folders/test/0.npy", part(0, 9));
  for (const char* name : {"names", "folders"}) {
    EXPECT_EQ(read(folder / name), tokens);
    EXPECT_EQ(open_text({.path = folder / name, .sizes = sizes()})->info().test_examples, 19);
  }
  EXPECT_THAT(
      open_text({.path = folder / "names", .sizes = sizes()})->info().notes,
      testing::ElementsAre(
          "The training split is 2 files: web_train_000001.npy, web_train_000002.npy.",
          "The test split is web_val_000000.npy.", "Passed over urls.txt: beside the token files.",
          "Passed over web_train_000003.npy: empty."));
  file("names/web_train_000003.npy", "<html>Too many requests</html>");
  EXPECT_THAT(refusal(folder / "names"), AllOf(HasSubstr("000003.npy"), HasSubstr("HTML")));
  file("names/web_train_000003.npy", "Entry not found");
  EXPECT_THAT(refusal(folder / "names"),
              AllOf(HasSubstr("000003.npy"), HasSubstr("Entry not found")));
}

TEST_F(TokenFiles, ThereMayBeMoreShardsThanOpenFiles) {
  tokens.resize(1000);
  std::iota(tokens.begin(), tokens.end(), 1);
  for (int i = 0; i < 1000; ++i) file(fmt::format("{:04}.bin", i), packed({tokens[i]}, 2));
  rlimit before{};
  ASSERT_EQ(getrlimit(RLIMIT_NOFILE, &before), 0);
  const rlimit few{400, before.rlim_max};
  ASSERT_EQ(setrlimit(RLIMIT_NOFILE, &few), 0);
  EXPECT_EQ(error_of([&] { EXPECT_EQ(read(folder.path(), "uint16"), tokens); }), "no error");
  ASSERT_EQ(setrlimit(RLIMIT_NOFILE, &before), 0);
}

}  // namespace
}  // namespace weft::test
