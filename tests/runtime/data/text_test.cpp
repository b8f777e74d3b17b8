// Tokenizers, token files, and the examples that are cut from them.
#include <gmock/gmock.h>

#include <numeric>

#include "layouts/messages.h"
#include "runtime/data/text/tokenize.h"
#include "runtime/files/files.h"
#include "tests/runtime/data/reading.h"
#include "tests/support/support.h"

namespace weft::test {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

// Ġ is how a byte-level vocabulary spells a space, Ċ a line end, and Ã© the two bytes of é.
std::string bpe_json(const std::string& merges) {
  return R"({"added_tokens": [{"id": 14, "content": "<|endoftext|>", "special": true},
                             {"id": 15, "content": "<m>", "lstrip": true}],
    "pre_tokenizer": {"type": "ByteLevel", "add_prefix_space": false},
    "model": {"vocab": {"a": 0, "b": 1, "Ġ": 2, "ab": 3, "Ġab": 4, "bb": 5, "ĠĠ": 6, "'": 7, "s": 8,
                        "'s": 9, "Ã": 10, "©": 11, "Ã©": 12, "Ċ": 13}, "merges": )" +
         merges + "}}";
}
constexpr const char* kMerges = R"(["b b", "a b", "Ġ ab", "Ġ Ġ", "' s", "Ã ©"])";
constexpr const char* kMergePairs =
    R"([["b","b"], ["a","b"], ["Ġ","ab"], ["Ġ","Ġ"], ["'","s"], ["Ã","©"]])";

constexpr const char* kWordPiece =
    R"({"added_tokens": [{"id": 3, "content": "[MASK]", "special": true}],
  "normalizer": {"type": "BertNormalizer", "lowercase": true, "strip_accents": null},
  "pre_tokenizer": {"type": "BertPreTokenizer"},
  "model": {"type": "WordPiece", "max_input_chars_per_word": 8, "vocab": {"[UNK]": 0, "[CLS]": 1, "[SEP]": 2,
            "[MASK]": 3, "cafe": 4, "ca": 5, "##s": 6, "!": 7, "中": 8, "文": 9}}})";

class Text : public testing::Test {
 protected:
  std::string file(std::string_view name, std::string_view content) const {
    write_file(folder / name, content);
    return folder / name;
  }
  static std::unique_ptr<Dataset> open(const std::string& path, double vocabulary) {
    return open_text({.path = path, .sizes = Sizes({{"vocab", vocabulary}, {"context", 3}})});
  }
  template <class Token>
  static std::string counting(int first, int count) {
    std::vector<Token> tokens(count);
    std::iota(tokens.begin(), tokens.end(), first);
    return std::string(bytes_of(tokens));
  }
  static std::string llm_c_header(int32_t magic, int32_t version, int32_t count) {
    return std::string(bytes_of(std::array<int32_t, 256>{magic, version, count}));
  }

  ScratchFolder folder;
};

TEST_F(Text, BpeMergesByRank) {
  for (const char* merges : {kMerges, kMergePairs}) {
    const Tokenizer tokenizer = Tokenizer::load(file("tokenizer.json", bpe_json(merges)));
    EXPECT_THAT(tokenizer.encode("abb ab's"), ElementsAre(0, 5, 4, 9));
    EXPECT_THAT(tokenizer.encode("a   ab  "), ElementsAre(0, 6, 4, 6));
    EXPECT_THAT(tokenizer.encode("é<|endoftext|>\n  <m>"), ElementsAre(12, 14, 15));
    EXPECT_EQ(tokenizer.decode(tokenizer.encode("abé  's\n<|endoftext|>")),
              "abé  's\n<|endoftext|>");
    EXPECT_EQ(tokenizer.encode(std::string(200'000, 'b')).size(), 100'000);
    EXPECT_EQ(tokenizer.id_of("<|endoftext|>"), 14);
    EXPECT_EQ(tokenizer.size(), 16);
  }
}

TEST_F(Text, WordPieceNormalizesAndTakesTheLongestPiece) {
  const Tokenizer tokenizer = Tokenizer::load(file("tokenizer.json", kWordPiece));
  EXPECT_THAT(tokenizer.encode("CAFÉS!中文\u00A0c\u200Ba[MASK]cafex casssssss"),
              ElementsAre(4, 6, 7, 8, 9, 5, 3, 0, 0));
  EXPECT_EQ(tokenizer.decode(tokenizer.encode("Cafés ca!")), "cafes ca!");
}

TEST_F(Text, OtherTokenizersAreRefused) {
  const auto refusal = [&](const std::string& json) {
    return error_of([&] { Tokenizer::load(file("t.json", json)); });
  };
  EXPECT_THAT(refusal(R"({"model": {"type": "WordLevel"}})"),
              HasSubstr("'WordLevel' is not supported"));
  EXPECT_THAT(refusal(bpe_json(R"(["a a"])")), HasSubstr("needs 'aa'"));
  EXPECT_THAT(refusal(R"({"model": {"type": "BPE", "vocab": {"a": 99999999999}}})"),
              HasSubstr("token id 99999999999"));
  EXPECT_THAT(refusal("{}"), HasSubstr("t.json is not a tokenizer as"));
}

TEST_F(Text, TokenizingAFileInPiecesEqualsTokenizingItWhole) {
  const Tokenizer tokenizer = Tokenizer::load(file("tokenizer.json", bpe_json(kMerges)));
  std::string text;
  while (text.size() < 2'200'000) text += "ab   abé's \n\n  bb" + std::string(text.size() % 7, ' ');
  const std::vector<int32_t> ids = tokenizer.encode(text);
  EXPECT_EQ(tokenize({file("text.gz", gzip(text)), folder / "out.bin"}, tokenizer).tokens,
            ids.size());
  const std::vector<uint16_t> narrow(ids.begin(), ids.end());
  EXPECT_TRUE(read_file(folder / "out.bin") ==
              llm_c_header(20240520, 1, std::ssize(ids)) + std::string(bytes_of(narrow)));

  EXPECT_THAT(error_of([&] {
                tokenize({file("latin.txt", "a\nb\xE9 a"), folder / "no.bin"}, tokenizer);
              }),
              HasSubstr("latin.txt, line 2: the text is not valid UTF-8"));
  EXPECT_FALSE(std::filesystem::exists(folder / "no.bin"));
}

TEST_F(Text, TheFirstNineTenthsAreForTraining) {
  const std::string sources[] = {
      file("a.txt", counting<uint8_t>(48, 75)), file("b.bin", counting<uint16_t>(48, 75)),
      file("c.bin", llm_c_header(20240520, 1, 75) + counting<uint16_t>(48, 75)),
      file("d.bin", llm_c_header(20240801, 7, 75) + counting<uint32_t>(48, 75))};
  for (const std::string& path : sources) {
    const auto dataset = open(path, 256);
    EXPECT_EQ(dataset->info().train_examples, 22) << path;  // 67 tokens
    EXPECT_EQ(dataset->info().test_examples, 2);            // 8 tokens
    EXPECT_THAT(example_of(*dataset, Split::train, 1).tokens, ElementsAre(51, 52, 53));
    EXPECT_THAT(example_of(*dataset, Split::test, 1).labels, ElementsAre(119, 120, 121));
  }
}

TEST_F(Text, ShardsFormOneStream) {
  file("web_train_01.bin", counting<uint16_t>(0, 4));
  file("web_train_02.bin", counting<uint16_t>(4, 6));
  file("web_val_00.bin", counting<uint16_t>(300, 4));
  const auto dataset = open(folder.path(), 1000);
  EXPECT_EQ(dataset->info().train_examples, 3);
  EXPECT_THAT(example_of(*dataset, Split::train, 1).tokens, ElementsAre(3, 4, 5));
  EXPECT_THAT(example_of(*dataset, Split::test, 0).labels, ElementsAre(301, 302, 303));
  file("nano/val.bin", counting<uint16_t>(300, 4));
  EXPECT_THAT(
      example_of(*open(file("nano/train.bin", counting<uint16_t>(0, 9)), 1000), Split::test, 0)
          .tokens,
      ElementsAre(300, 301, 302));
}

TEST_F(Text, BadFilesAreRefused) {
  const auto refusal = [&](std::string_view name, const std::string& content) {
    return error_of([&] { open(file(name, content), 300); });
  };
  EXPECT_THAT(refusal("a.bin", counting<uint16_t>(250, 70)),
              HasSubstr("a.bin: token 300 at position 50"));
  EXPECT_THAT(refusal("a.bin", llm_c_header(20240520, 1, 9) + counting<uint16_t>(0, 8)),
              HasSubstr("cut short"));
  EXPECT_THAT(refusal("a.bin", llm_c_header(20240520, 2, 0)), HasSubstr("version 2"));
  EXPECT_THAT(refusal("a.bin", counting<uint16_t>(0, 8) + "x"), HasSubstr("odd size"));
  EXPECT_THAT(refusal("a.bin", counting<uint16_t>(0, 4)), HasSubstr("too short"));
  EXPECT_THAT(refusal("a.bin", "<html>Not found</html>"), HasSubstr("HTML"));
  EXPECT_THAT(refusal("a.txt", ""), HasSubstr("a.txt is empty"));
  EXPECT_THAT(refusal("a.txt", "some plain words"), HasSubstr("needs a tokenizer"));
}

TEST_F(Text, MasksFollowBert) {
  const auto dataset = open_masked_text({.path = file("a.bin", counting<uint16_t>(10, 50'000)),
                                         .tokenizer = file("tokenizer.json", kWordPiece),
                                         .sizes = Sizes({{"vocab", 60'000}, {"context", 42}})});
  int masks = 0;
  int kept = 0;
  std::vector<int> chosen(42);
  for (int index = 0; index < 1000; ++index) {
    const ExampleValues example = example_of(*dataset, Split::train, index);
    ASSERT_EQ(std::pair(example.tokens.front(), example.tokens.back()), std::pair(1, 2));
    ASSERT_EQ(std::accumulate(example.weights.begin(), example.weights.end(), 0.0F), 6);
    for (const int32_t place : std::span(example.places).first(6))
      ASSERT_EQ(example.weights.at(place), 1);
    for (int at = 1; at <= 40; ++at) {
      ASSERT_EQ(example.labels[at], 9 + 40 * index + at);
      const bool same = example.tokens[at] == example.labels[at];
      ASSERT_TRUE(same || example.weights[at] == 1);
      chosen[at] += static_cast<int>(example.weights[at]);
      masks += example.tokens[at] == 3 ? 1 : 0;
      kept += same && example.weights[at] == 1 ? 1 : 0;
    }
  }
  EXPECT_NEAR(masks, 4800, 125);  // Four standard deviations.
  EXPECT_NEAR(kept, 600, 95);
  for (int at = 1; at <= 40; ++at) EXPECT_NEAR(chosen[at], 150, 45);
  EXPECT_NE(example_of(*dataset, Split::train, 0, 0).weights,
            example_of(*dataset, Split::train, 0, 1).weights);
  EXPECT_EQ(example_of(*dataset, Split::test, 0, 0).tokens,
            example_of(*dataset, Split::test, 0, 1).tokens);
}

}  // namespace
}  // namespace weft::test
