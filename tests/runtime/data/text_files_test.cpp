// Texts as people save and arrange them, and `data tokenize`.
#include <gmock/gmock.h>

#include "layouts/messages.h"
#include "runtime/data/text/tokenize.h"
#include "runtime/files/files.h"
#include "tests/runtime/data/reading.h"
#include "tests/support/support.h"

namespace weft::test {
namespace {

namespace fs = std::filesystem;
using testing::AllOf;
using testing::Contains;
using testing::ElementsAre;
using testing::HasSubstr;

class TextFolders : public testing::Test {
 protected:
  std::string file(std::string_view name, std::string_view content) const {
    write_file(folder / name, content);
    return folder / name;
  }
  // Each holds its own name.
  void files(const Names& names) const {
    for (const std::string& name : names) file("texts/" + name, "the text of " + name + "\n");
  }
  static std::string texts_of(const Names& names) {
    return "the text of " + join(names, "\nthe text of ") + "\n";
  }
  std::unique_ptr<Dataset> open(std::string_view name, bool tokenized = false) const {
    return open_text({.path = folder / name,
                      .tokenizer = tokenized ? tokenizer_path : "",
                      .sizes = Sizes({{"vocab", tokenized ? 260 : 256}, {"context", 1}})});
  }
  std::string read(std::string_view name) const {
    const std::vector<int32_t> tokens = tokens_of(*open(name));
    return {tokens.begin(), tokens.end()};
  }
  std::string refusal(std::string_view name) const {
    return error_of([&] { open(name, true); });
  }

  ScratchFolder folder;
  std::string tokenizer_path = source_path("tests/reference/folders/tokenizer.json");
};

TEST_F(TextFolders, TitlesAreNotSplits) {
  const Names stories = {"a_walk.txt", "license_to_sail.txt", "night_train.txt", "storm.TXT",
                         "the_driving_test.txt"};
  files(stories);
  EXPECT_EQ(read("texts"), texts_of(stories));
  EXPECT_THAT(
      open("texts")->info().notes,
      ElementsAre("The data is 5 files: " + join(stories) + ". Its last tenth is the test split.",
                  HasSubstr("titles, and not as splits: night_train.txt, the_driving_test.txt.")));
  files({"train.txt"});
  EXPECT_EQ(read("texts"), texts_of(stories) + texts_of({"train.txt"}));
  for (const Names& names :
       {Names{"01_train.txt", "02_owl.txt", "03_test.txt", "04_sea.txt"},
        Names{"the_owl.txt", "the_sea.txt", "the_test.txt", "the_train.txt"}}) {
    fs::remove_all(folder / "texts");
    files(names);
    EXPECT_EQ(read("texts"), texts_of(names));
  }
}

TEST_F(TextFolders, NamesThatAreSplitsAreKept) {
  const std::vector<Names> layouts = {{"train.txt", "val.txt"},
                                      {"wiki.train.tokens", "wiki.valid.tokens"},
                                      {"plays_train.txt", "poems_test.txt"},
                                      {"book_part1.txt", "book_part2.txt", "book_test.txt"},
                                      {"plays.txt", "validation_set.txt"},
                                      {"train1.txt", "train2.txt", "test1.txt"},
                                      {"a.txt", "b.txt", "test.txt"},
                                      {"train/a/night_test.txt", "train/b.txt", "validation/c.txt"},
                                      {"x/AA/wiki_00", "x/dev/wiki_00"}};
  for (const Names& names : layouts) {
    fs::remove_all(folder / "texts");
    files(names);
    EXPECT_EQ(read("texts"), texts_of(names));
    EXPECT_THAT(open("texts")->info().notes, Contains("The test split is " + names.back() + "."));
  }
}

TEST_F(TextFolders, WhatIsPassedOverIsNamed) {
  files({"train.txt", "val.txt", "test.txt", "notes.txt", "README.txt", "old/a.txt", "run.py"});
  file("texts/empty.txt", "");
  file("texts/cover.txt", png({1, 1, 1}, "a"));
  fs::create_symlink("nowhere", folder / "texts/gone.txt");
  EXPECT_EQ(read("texts"), texts_of({"train.txt", "val.txt"}));
  const std::string notes = join(open("texts")->info().notes, "\n");
  for (const char* expected :
       {"test.txt: testing uses the validation", "notes.txt: named for no split",
        "README.txt: ", "old: a folder", "run.py: not a .txt", "empty.txt: empty",
        "cover.txt: a PNG", "gone.txt: "})
    EXPECT_THAT(notes, HasSubstr(std::string("Passed over ") + expected));
}

TEST_F(TextFolders, AMissingPartIsAnError) {
  files({"a.txt"});
  for (const auto& [name, content] : {std::pair("b.txt", std::string("version https://git-lfs")),
                                      {"val.txt", "<html>"},
                                      {"b.txt.gz", gzip("some words").substr(0, 15)}}) {
    const std::string path = file(std::string("texts/") + name, content);
    EXPECT_THAT(refusal("texts"), HasSubstr(path + " is "));
    fs::remove(path);
  }
}

TEST_F(TextFolders, TokensComeFirstButAStrayFileDoesNot) {
  files({"a.txt", "b.txt"});
  file("texts/cache.bin", packed({1, 2, 3, 4}, 2));
  file("texts/lengths.npy", npy("<i8", {2}, packed({18, 18}, 8)));
  EXPECT_EQ(read("texts"), texts_of({"a.txt", "b.txt"}));
  fs::rename(folder / "texts/cache.bin", folder / "texts/a.bin");
  EXPECT_EQ(open("texts")->info().format, "nanoGPT tokens");
}

TEST_F(TextFolders, EveryEncodingGivesTheCleanText) {
  // The loom is outside the basic plane, and its two halves fall on either side of a read's end.
  std::u32string text = U"the weaver's café and 中文 ";
  text.resize(32'766, U'e');
  text += U"🧵 and the end\n";
  const auto encoded = [&](int width, bool big, bool mark) {
    std::string bytes;
    const auto unit = [&](uint32_t value) {
      std::string part = big_endian(value, width);
      bytes += big ? part : std::string(part.rbegin(), part.rend());
    };
    for (const char32_t c : (mark ? U"\uFEFF" : U"") + text) {
      const bool paired = width == 2 && c > 0xFFFF;
      if (paired) unit(0xD7C0 + (c >> 10));
      unit(paired ? 0xDC00 + (c & 0x3FF) : c);
    }
    return bytes;
  };
  const std::string clean =
      "the weaver's café and 中文 " + std::string(32'766 - 25, 'e') + "🧵 and the end\n";
  file("clean.txt", clean);
  for (const std::string& bytes :
       {"\xEF\xBB\xBF" + clean, encoded(2, false, true), encoded(2, true, true),
        encoded(2, false, false), encoded(2, true, false), encoded(4, false, true),
        gzip(encoded(2, false, true))}) {
    file("saved.txt", bytes);
    EXPECT_TRUE(read("saved.txt") == clean) << printable(bytes);
    EXPECT_EQ(open("saved.txt", true)->info().fingerprint,
              open("clean.txt", true)->info().fingerprint);
  }
}

TEST_F(TextFolders, WhatCannotBeCleanedIsSaid) {
  file("a.txt", "one line\r\nand another\r\n");
  EXPECT_THAT(open("a.txt")->info().notes, Contains(HasSubstr("CRLF")));
  file("a.txt", "one line\nin a caf\xE9 by the loom\n");
  EXPECT_THAT(refusal("a.txt"), HasSubstr("a.txt, line 2: the text is not valid UTF-8"));
}

// The fingerprint is the one that version 0.1 stored for this file.
TEST_F(TextFolders, AnEarlierRunKeepsItsByteOrderMark) {
  const std::string text = "\xEF\xBB\xBFthe loom and her thread ran over the wool\n";
  DataRequest request{.path = file("a.txt", text),
                      .sizes = Sizes({{"vocab", 256}, {"context", 1}})};
  EXPECT_EQ(tokens_of(*open_text(request)).size(), text.size() - 3);
  request.resumes = true;
  request.former.fingerprint = 0x72ba042923c13bf3;
  EXPECT_EQ(open_text(request)->info().fingerprint, request.former.fingerprint);
  EXPECT_EQ(tokens_of(*open_text(request)).size(), text.size());
}

TEST_F(TextFolders, AResumedRunKeepsItsSplit) {
  files({"a.txt", "val.txt"});
  DataRequest request{.path = folder / "texts", .sizes = Sizes({{"vocab", 256}, {"context", 1}})};
  request.former = open_text(request)->info();
  request.resumes = true;
  fs::rename(folder / "texts/val.txt", folder / "texts/z.txt");
  EXPECT_THAT(error_of([&] { open_text(request); }), HasSubstr("in other splits"));
  // Version 0.1 took this title for the test split, and saved only the fingerprint.
  fs::rename(folder / "texts/z.txt", folder / "texts/the_driving_test.txt");
  request.former.saved.clear();
  EXPECT_EQ(open_text(request)->info().test_examples, request.former.test_examples);
  request.resumes = false;
  EXPECT_EQ(open_text(request)->info().test_examples, 3);
}

TEST_F(TextFolders, OtherFormatsAreRefusedByName) {
  const std::string lines = "{\"text\": \"the loom\"}\n{\"text\": \"the wool\"}\n";
  const std::tuple<const char*, std::string, const char*> cases[] = {
      {"a.jsonl", lines, "JSON Lines"},
      {"A.JSONL.gz", gzip(lines), "JSON Lines"},
      {"a.txt", "\xEF\xBB\xBF" + lines, "JSON Lines"},
      {"part-0", "[\n {\n  \"text\": \"a\"}]", "JSON"},
      {"a.csv", "review,stars\nfine,3\n", "CSV"},
      {"a.txt", "\"id\";\"Text\";\"label\"\r\n1;fine;3\r\n", "CSV"},
      {"a.tsv", "fine\t3\n", "TSV"},
      {"a.bin", "PAR1\x15\x04\x15 and so on", "Parquet"},
      {"a.txt.zst", "\x28\xB5\x2F\xFD and so on", "zstd"},
      {"a.txt", "%PDF-1.7 and so on", "PDF"},
      {"a.npz", "PK\x03\x04 and so on", "NumPy archive"},
      {"a.txt", "version https://git-lfs", "Git LFS"},
      {"a.txt", " \r\n\r\n", "empty"},
      {"a", idx_labels(random_images(9, {1, 1, 1}, 3, 0)), "IDX"},
      {"train.bin", cifar(random_images(2, {32, 32, 3}, 2, 0), true), "CIFAR-100"}};
  for (const auto& [name, content, what] : cases) {
    fs::remove_all(folder / "one");
    file(fmt::format("one/{}", name), content);
    EXPECT_THAT(refusal(fmt::format("one/{}", name)), AllOf(HasSubstr(name), HasSubstr(what)));
    EXPECT_THAT(refusal("one"), AllOf(HasSubstr(name), HasSubstr(what)));
  }
  for (const char* prose : {"Text, as they say, is cheap\n", "[1] {a note}\n", "BMW and PAR1\n"}) {
    file("prose.txt", prose);
    EXPECT_EQ(read("prose.txt"), prose);
  }
}

TEST_F(TextFolders, ShardsGiveTheExamplesOfTheirTexts) {
  const Tokenizer tokenizer = Tokenizer::load(tokenizer_path);
  files({"a.txt", "night_train.txt"});
  for (const char* out : {"all.bin", "all"}) {
    EXPECT_EQ(tokenize({folder / "texts", folder / out}, tokenizer).shards, out[3] == 0 ? 1 : 0);
    EXPECT_EQ(tokens_of(*open(out, true)), tokens_of(*open("texts", true)));
  }
  fs::remove(folder / "texts/night_train.txt");
  files({"train/1.txt", "train/2.txt", "validation/3.txt", "test/4.txt"});
  const TokenizeRequest request{folder / "texts", folder / "shards", 20};
  EXPECT_EQ(tokenize(request, tokenizer).shards, 7);  // Of 44, 27 and 21 tokens.
  EXPECT_EQ(tokens_of(*open("shards", true)), tokens_of(*open("texts", true)));
  EXPECT_THAT(open("shards", true)->info().notes,
              Contains("The test split is 2 files: val_000000.bin, val_000001.bin."));
  EXPECT_THAT(error_of([&] { tokenize(request, tokenizer); }), HasSubstr("is there already"));

  file("texts/train/3.txt", "a caf\xE9 by the loom");
  EXPECT_THAT(error_of([&] {
                tokenize({folder / "texts", folder / "half", 20}, tokenizer);
              }),
              HasSubstr("3.txt, line 1"));
  EXPECT_TRUE(fs::is_empty(folder / "half"));
}

}  // namespace
}  // namespace weft::test
