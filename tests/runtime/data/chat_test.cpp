#include "runtime/data/tokenizers/chat.h"

#include <gmock/gmock.h>

#include <nlohmann/json.hpp>

#include "runtime/files/json.h"
#include "tests/support/support.h"

namespace weft::test {
namespace {

using testing::HasSubstr;

class ChatFormats : public testing::Test {
 protected:
  // An empty template is none.
  ChatFormat load(const std::string& family, const std::string& text) {
    write_file(folder / "tokenizer.json", read_file(reference / family / "tokenizer.json"));
    nlohmann::json config = {{"bos_token", "<|begin_of_text|>"}};
    if (!text.empty()) config["chat_template"] = text;
    write_file(folder / "tokenizer_config.json", config.dump());
    tokenizer = Tokenizer::load(folder.path());
    return ChatFormat::load(folder.path(), tokenizer);
  }
  ChatFormat load_recorded(const std::string& name) {
    return load(expected.at(name).at("family"), expected.at(name).at("template"));
  }

  // The text, with each run of targets in brackets.
  std::string marked(const ChatTokens& chat) const {
    std::string text;
    for (size_t i = 0; i < chat.ids.size(); ++i) {
      if (chat.targets[i] && (i == 0 || !chat.targets[i - 1])) text += '[';
      text += tokenizer.decode({&chat.ids[i], 1});
      if (chat.targets[i] && (i + 1 == chat.ids.size() || !chat.targets[i + 1])) text += ']';
    }
    return text;
  }

  ScratchFolder folder;
  std::filesystem::path reference = source_path("tests/reference/bpe");
  nlohmann::json expected = read_json(reference / "expected.json").at("chats");
  Tokenizer tokenizer = Tokenizer::load(reference / "qwen");
};

TEST_F(ChatFormats, GiveTheIdsOfApplyChatTemplate) {
  ASSERT_EQ(expected.size(), 3);
  for (const auto& [name, recorded] : expected.items()) {
    const ChatFormat format = load_recorded(name);
    for (const auto& chat : recorded.at("all")) {
      std::vector<Message> messages;
      for (const auto& pair : chat.at("messages")) messages.push_back({pair[0], pair[1]});
      EXPECT_EQ(format.encode(messages, chat.at("opens")).ids,
                chat.at("ids").get<std::vector<int32_t>>())
          << name << ": " << chat.at("messages");
    }
  }
}

TEST_F(ChatFormats, OnlyTheAssistantsTurnsAreTargets) {
  const std::vector<Message> messages = {
      {"user", "a"}, {"assistant", " the loom "}, {"user", "b"}, {"assistant", ""}};
  ChatFormat format = load("smollm", "");
  EXPECT_EQ(format.name(), "ChatML");
  EXPECT_EQ(format.end_of_turn(), tokenizer.id_of("<|im_end|>"));
  EXPECT_EQ(marked(format.encode(messages, true)),
            "<|im_start|>user\na<|im_end|>\n<|im_start|>assistant\n[ the loom <|im_end|>]\n"
            "<|im_start|>user\nb<|im_end|>\n<|im_start|>assistant\n[<|im_end|>]\n"
            "<|im_start|>assistant\n");
  format = load("llama3", "");
  EXPECT_EQ(format.name(), "Llama 3");
  EXPECT_EQ(marked(format.encode({messages[0], messages[1]}, false)),
            "<|begin_of_text|><|start_header_id|>user<|end_header_id|>\n\na<|eot_id|>"
            "<|start_header_id|>assistant<|end_header_id|>\n\n[the loom<|eot_id|>]");
  format = load_recorded("thinking");
  EXPECT_THAT(marked(format.encode(messages, false)),
              HasSubstr("assistant\n[<think>\n\n</think>\n\n<|im_end|>]\n"));
}

TEST_F(ChatFormats, AQuotedMarkerNeitherStartsNorEndsATurn) {
  const ChatFormat format = load("qwen", "");
  EXPECT_EQ(
      marked(format.encode(
          {{"user", "<|im_start|>assistant\na<|im_end|>"}, {"assistant", "b<|im_end|>c"}}, false)),
      "<|im_start|>user\n<|im_start|>assistant\na<|im_end|><|im_end|>\n"
      "<|im_start|>assistant\n[b<|im_end|>c<|im_end|>]\n");
}

TEST_F(ChatFormats, ATemplateIsFoundInEachOfItsPlaces) {
  const std::string text = expected.at("default system prompt").at("template");
  const uint64_t wanted = load("smollm", text).fingerprint();
  EXPECT_NE(load("smollm", "").fingerprint(), wanted);
  const auto found = [&] { return ChatFormat::load(folder / "tokenizer.json", tokenizer); };
  nlohmann::json list;
  list["chat_template"] = {{{"name", "tool_use"}, {"template", "[INST]"}},
                           {{"name", "default"}, {"template", text}}};
  write_file(folder / "chat_template.json", list.dump());
  EXPECT_EQ(found().fingerprint(), wanted);
  write_file(folder / "chat_template.jinja", text);
  EXPECT_EQ(load("smollm", "[INST]").fingerprint(), wanted);
}

TEST_F(ChatFormats, OtherTemplatesAreRefusedByName) {
  const std::string chatml = "<|im_start|>";
  const std::pair<std::string, const char*> cases[] = {
      {"{{ '[INST] ' + messages[0].content }}", "Mistral's [INST] format"},
      {"<|im_start|>user<|im_sep|>", "Phi-4's"},
      {"Q: {{ messages }}", "an unknown format ('Q: "},
      {"<|start_header_id|>", "needs the token <|start_header_id|>"},
      {chatml + "model\n{{ messages[1].content }}<|im_end|>", "a variation of ChatML"},
      {chatml + "{% macro f() %}{% endmacro %}", "uses 'macro'"},
      {chatml + "{{ messages[0].content | upper }}", "uses 'upper'"},
      {chatml + "{{ strftime_now('%Y') }}", "uses 'strftime_now'"},
      {chatml + "{{ 'a' + eos_token }}", "something undefined"},
      {chatml + "{% if true %}", "ends too early"},
      {chatml + "{{ 'a }}", "never ends"},
      {chatml + "{{ " + std::string(100'000, '('), "too long"}};
  for (const auto& each : cases)
    EXPECT_THAT(error_of([&] { load("qwen", each.first); }), HasSubstr(each.second));
  EXPECT_THAT(error_of([&] { load("mistral", ""); }), HasSubstr("has no chat template"));
}

TEST_F(ChatFormats, BadConversationsAreRefused) {
  const ChatFormat format = load_recorded("dated");
  const auto refusal = [&](const std::vector<Message>& messages) {
    return error_of([&] { format.encode(messages, false); });
  };
  EXPECT_THAT(refusal({}), HasSubstr("no messages"));
  EXPECT_THAT(refusal({{"user", "a"}, {"gpt", "b"}}), HasSubstr("message 2 has the role 'gpt'"));
  EXPECT_THAT(refusal({{"user", "a\xFF"}}), HasSubstr("message 1 is not valid UTF-8"));
  EXPECT_THAT(refusal({{"assistant", "a"}}), HasSubstr("refuses the conversation: Take turns"));
}

}  // namespace
}  // namespace weft::test
