// The tokenizers in tests/reference/bpe, against what Hugging Face made of the same texts.
#include <gmock/gmock.h>

#include <nlohmann/json.hpp>
#include <random>

#include "runtime/data/tokenizers/cuts.h"
#include "runtime/files/json.h"
#include "tests/support/support.h"

namespace weft::test {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

class Families : public testing::Test {
 protected:
  // Of a family's tokenizer.json, with `patch` merged into it.
  std::filesystem::path copy_of(const std::string& family, const std::string& patch = "{}") const {
    nlohmann::json file = read_json(reference / family / "tokenizer.json");
    file.merge_patch(nlohmann::json::parse(patch));
    write_file(folder / "tokenizer.json", file.dump());
    return folder.path();
  }

  ScratchFolder folder;
  std::filesystem::path reference = source_path("tests/reference/bpe");
  nlohmann::json expected = read_json(reference / "expected.json").at("texts");
};

void expect_recorded(const Tokenizer& tokenizer, const nlohmann::json& cases) {
  ASSERT_FALSE(cases.at("encoded").empty());
  for (const auto& pair : cases.at("encoded")) {
    EXPECT_EQ(tokenizer.encode_framed(pair[0].get<std::string>()),
              pair[1].get<std::vector<int32_t>>())
        << pair[0];
  }
  for (const auto& pair : cases.at("decoded"))
    EXPECT_EQ(tokenizer.decode(pair[0].get<std::vector<int32_t>>()), pair[1].get<std::string>());
}

TEST_F(Families, EncodeAndDecodeAsHuggingFaceDoes) {
  ASSERT_EQ(expected.size(), 7);
  for (const auto& [family, cases] : expected.items()) {
    const Tokenizer tokenizer = Tokenizer::load(reference / family);
    SCOPED_TRACE(family);
    expect_recorded(tokenizer, cases);
    EXPECT_TRUE(tokenizer.is_special(0));
    EXPECT_FALSE(tokenizer.is_special(tokenizer.id_of("<word>").value_or(0)));
  }
}

TEST_F(Families, UnigramEncodesAndDecodesAsHuggingFaceDoes) {
  const std::filesystem::path t5 = source_path("tests/reference/t5-gated");
  expect_recorded(Tokenizer::load(t5 / "init"), read_json(t5 / "tokens.json"));
}

TEST_F(Families, APairIsCutFromItsLongerText) {
  write_file(folder / "vocab.txt", "[UNK]\n[CLS]\n[SEP]\n");
  const std::vector<int32_t> first = {10, 11, 12, 13, 14}, second = {20, 21};
  const Tokenizer::Row row = Tokenizer::load(folder.path()).frame(first, second, 8);
  EXPECT_THAT(row.ids, ElementsAre(1, 10, 11, 12, 2, 20, 21, 2));
  EXPECT_THAT(row.segments, ElementsAre(0, 0, 0, 0, 0, 1, 1, 1));
}

TEST_F(Families, PartsGiveTheIdsOfTheWholeText) {
  const std::vector<std::string> with_spaces = {"the ", "a ", "loom", " ",
                                                ".\n",  "\n", "12",   "<s>"};
  const std::vector<std::string> without = {"中文", "織機", "。\n", "。\r\n\r\n"};
  for (const auto& [family, cases] : expected.items()) {
    const Tokenizer tokenizer = Tokenizer::load(reference / family);
    for (const auto& words : {with_spaces, without}) {
      std::mt19937 random(1);
      std::string whole;
      TextPart rest;
      std::vector<int32_t> ids;
      for (int round = 0; round < 40; ++round) {
        for (int i = 0; i < 150; ++i) {
          const std::string& word = words[random() % words.size()];
          whole += word;
          rest.text += word;
        }
        for (const int32_t id : encode_part(tokenizer, cut_off_part(tokenizer, rest)))
          ids.push_back(id);
      }
      EXPECT_LT(rest.text.size(), 2000) << family;
      for (const int32_t id : encode_part(tokenizer, rest)) ids.push_back(id);
      EXPECT_TRUE(ids == tokenizer.encode(whole)) << family << ", " << words[0];
    }
  }
}

TEST_F(Families, AHugeWordIsNotQuadratic) {
  const Tokenizer tokenizer = Tokenizer::load(reference / "mistral");
  std::string word;
  while (word.size() < 2'000'000) word += "loom";
  EXPECT_TRUE(tokenizer.decode(tokenizer.encode(word)) == word);
}

TEST_F(Families, WhatWouldDifferIsRefusedByName) {
  const auto split_by = [](const std::string& regex) {
    return R"({"pre_tokenizer": {"type": "Split", "behavior": "Isolated", "pattern": {"Regex": ")" +
           regex + R"("}}})";
  };
  const std::pair<std::string, const char*> cases[] = {
      {R"({"normalizer": {"type": "Nmt"}})", "normalizer 'Nmt'"},
      {R"({"pre_tokenizer": {"type": "Whitespace"}})", "pre_tokenizer 'Whitespace'"},
      {R"({"pre_tokenizer": {"type": "Split", "behavior": "Removed"}})", "behavior 'Removed'"},
      {R"({"pre_tokenizer": {"prepend_scheme": "last"}})", "prepend_scheme 'last'"},
      {R"({"decoder": {"type": "CTC"}})", "decoder 'CTC'"},
      {R"({"post_processor": {"type": "Other"}})", "post_processor 'Other'"},
      {R"({"model": {"dropout": 0.1}})", "option 'dropout'"},
      {split_by("a+$"), "regular expression's '$'"},
      {split_by("a*"), "can match an empty text"},
      {split_by("(a"), "regular expression is wrong"}};
  for (const auto& [patch, cause] : cases) {
    const std::filesystem::path path = copy_of("mistral", patch);
    EXPECT_THAT(error_of([&] { Tokenizer::load(path); }), HasSubstr(cause));
  }
}

TEST_F(Families, SettingsFrameATextOnlyWithoutATokenizerJson) {
  write_file(folder / "tokenizer_config.json", R"({"add_bos_token": true, "bos_token": "b"})");
  write_file(folder / "vocab.json", R"({"a": 0, "b": 1})");
  write_file(folder / "merges.txt", "#version: 0.2\n");
  EXPECT_THAT(Tokenizer::load(folder.path()).encode_framed("a"), ElementsAre(1, 0));
  EXPECT_EQ(Tokenizer::load(copy_of("smollm")).encode_framed("a").size(), 1);
  write_file(folder / "bert/vocab.txt", "[UNK]\n[CLS]\n[SEP]\na\n");
  EXPECT_THAT(Tokenizer::load(folder / "bert").encode_framed("a"), ElementsAre(1, 3, 2));
}

}  // namespace
}  // namespace weft::test
