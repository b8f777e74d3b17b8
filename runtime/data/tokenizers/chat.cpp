// The model's own template writes a conversation's text, so default system prompts and the like
// come out as they do in transformers. The format says where the assistant's turns lie in it.
#include "runtime/data/tokenizers/chat.h"

#include <algorithm>
#include <array>

#include "layouts/messages.h"
#include "runtime/data/jinja/template.h"
#include "runtime/data/tokenizers/sections.h"
#include "runtime/data/tokenizers/tokenizer_files.h"
#include "runtime/data/tokenizers/unicode.h"
#include "runtime/files/files.h"
#include "runtime/files/hub_cache.h"
#include "runtime/files/json.h"
#include "runtime/files/text_stream.h"

namespace weft {
namespace {

// A turn is: `start`, the role, `after_role`, the content, `end`, `after_end`.
struct TurnLayout {
  std::string_view name;
  std::string_view before_all;
  std::string_view start;
  std::string_view after_role;
  std::string_view content_filter;
  std::string_view end;
  std::string_view after_end;

  std::string assistant_header() const { return fmt::format("{}assistant{}", start, after_role); }

  std::string plain_template() const {
    return fmt::format(
        "{}{{% for m in messages %}}{}{{{{ m.role }}}}{}{{{{ m.content{} }}}}{}{}{{% endfor %}}"
        "{{% if add_generation_prompt %}}{}{{% endif %}}",
        before_all, start, after_role, content_filter, end, after_end, assistant_header());
  }
};

constexpr std::array<TurnLayout, 2> kTurnLayouts = {
    {{"ChatML", "", "<|im_start|>", "\n", "", "<|im_end|>", "\n"},
     {"Llama 3", "<|begin_of_text|>", "<|start_header_id|>", "<|end_header_id|>\n\n", " | trim",
      "<|eot_id|>", ""}}};

// What gives other formats away, for the error. The first that fits counts.
constexpr std::pair<std::string_view, std::string_view> kOtherChatFormats[] = {
    {"<<SYS>>", "Llama 2's [INST] format"},
    {"[INST]", "Mistral's [INST] format"},
    {"<start_of_turn>", "Gemma's <start_of_turn> format"},
    {"<|im_sep|>", "Phi-4's <|im_sep|> format"},
    {"<|header_start|>", "Llama 4's <|header_start|> format"},
    {"<｜Assistant｜>", "DeepSeek's <｜Assistant｜> format"},
    {"<|START_OF_TURN_TOKEN|>", "Command R's <|START_OF_TURN_TOKEN|> format"},
    {"<|start_of_role|>", "Granite's <|start_of_role|> format"},
    {"<|channel|>", "gpt-oss's Harmony format"},
    {"<|end|>", "Phi-3's <|assistant|> format"},
    {"<|assistant|>", "Zephyr's <|assistant|> format"},
    {"### Instruction", "Alpaca's ### Instruction format"},
    {"ASSISTANT:", "Vicuna's ASSISTANT: format"}};

struct TemplateFile {
  std::string text;
  std::filesystem::path path;
  bool stands_in = false;
};

std::optional<TemplateFile> find_chat_template(const std::filesystem::path& folder) {
  const std::filesystem::path own = folder / "chat_template.jinja";
  if (std::error_code absent; std::filesystem::exists(own, absent))
    return TemplateFile{read_text_file(own, kMaxJsonBytes), own};
  for (const char* name : {"tokenizer_config.json", "chat_template.json"}) {
    const nlohmann::json found = section_of(json_if_there(folder / name), "chat_template");
    if (found.is_null()) continue;
    if (found.is_string()) return TemplateFile{found.get<std::string>(), folder / name};
    // A model with a second template for tools lists them by name.
    for (const nlohmann::json& entry : found) {
      if (section_of(entry, "name") == "default" && section_of(entry, "template").is_string())
        return TemplateFile{entry.at("template").get<std::string>(), folder / name};
    }
    refuse("{}: its chat_template is neither a text nor a list with a default",
           (folder / name).string());
  }
  return std::nullopt;
}

const TurnLayout& layout_of_template(const TemplateFile& file) {
  const auto has = [&](std::string_view mark) { return file.text.find(mark) != std::string::npos; };
  const auto* layout = std::ranges::find_if(
      kTurnLayouts, [&](const TurnLayout& candidate) { return has(candidate.start); });
  if (layout != kTurnLayouts.end() && !has("<|im_sep|>")) return *layout;
  const auto* other = std::ranges::find_if(kOtherChatFormats,
                                           [&](const auto& format) { return has(format.first); });
  refuse("{}: the chat template is in {}, but weft writes only ChatML and Llama 3's format",
         file.path.string(),
         other != std::end(kOtherChatFormats)
             ? std::string(other->second)
             : fmt::format("an unknown format ('{}')", printable(file.text, 60)));
}

const TurnLayout& layout_of_vocabulary(const Tokenizer& tokenizer,
                                       const std::filesystem::path& folder) {
  for (const TurnLayout& layout : kTurnLayouts) {
    if (tokenizer.id_of(layout.start) && tokenizer.id_of(layout.end)) return layout;
  }
  refuse(
      "{} has no chat template, and its vocabulary lacks the special tokens of ChatML and of "
      "Llama 3. Use the model's Instruct version",
      folder.empty() ? "." : folder.string());
}

void check_message(const Message& message, size_t number) {
  if (message.role != "system" && message.role != "user" && message.role != "assistant") {
    refuse("message {} has the role '{}', but roles are system, user and assistant", number,
           printable(message.role));
  }
  if (const size_t valid = valid_utf8_prefix(message.content); valid < message.content.size())
    refuse("message {} is not valid UTF-8 at byte {}", number, valid);
}

// A message may itself quote a token such as <|im_end|>. While the template runs, this byte, which
// UTF-8 never has, stands for the quote's '<', so that it is not mistaken for the end of a turn.
constexpr char kQuotedMark = '\xFF';

}  // namespace

struct ChatFormat::Parts {
  Parts(const Tokenizer& vocabulary, const TurnLayout& turns, const TemplateFile& file)
      : tokenizer(vocabulary),
        layout(turns),
        source(file.path.string()),
        stand_in(file.stands_in ? file.text : ""),
        program(file.text, source + ": the chat template"),
        header(layout.assistant_header()),
        header_ids(tokenizer.encode(header)),
        start_id(marker_id(layout.start)),
        end_id(marker_id(layout.end)) {
    for (const char* role : {"bos_token", "eos_token", "pad_token", "unk_token"}) {
      if (const auto token = named_token(file.path.parent_path(), role)) variables[role] = *token;
    }
    fingerprint = hash_bytes(variables.dump(), hash_bytes(file.text));
  }

  int32_t marker_id(std::string_view marker) const {
    const std::vector<int32_t> ids = tokenizer.encode(marker);
    if (ids.size() != 1)
      refuse("{}: {} needs the token {}, which the tokenizer lacks", source, layout.name, marker);
    return ids[0];
  }

  std::string render(const std::vector<Message>& messages, bool add_generation_prompt) const {
    nlohmann::json all = variables;
    all["add_generation_prompt"] = add_generation_prompt;
    nlohmann::json& list = all["messages"];
    for (const Message& message : messages) {
      check_message(message, list.size() + 1);
      std::string content = message.content;
      for (const std::string_view marker : {layout.start, layout.end}) {
        for (size_t at = 0; (at = content.find(marker, at)) != std::string::npos;)
          content[at] = kQuotedMark;
      }
      list.push_back({{"role", message.role}, {"content", std::move(content)}});
    }
    return program.render(std::move(all));
  }

  // Walks along the turns' markers in the ids and in the text together. Gives the number of the
  // assistant's turns that it found. `learned` has an entry for each that it should find.
  size_t mark_targets(std::string_view text, std::string_view with_quotes_hidden,
                      const std::vector<bool>& learned, ChatTokens& chat) const {
    size_t turns = 0;
    size_t at = 0;
    int64_t first_target = -1;  // Outside the assistant's turns.
    for (auto id = chat.ids.begin(); id != chat.ids.end(); ++id) {
      if (*id != start_id && *id != end_id) continue;
      at = std::min(text.find(*id == start_id ? layout.start : layout.end, at), text.size());
      const std::string_view here = with_quotes_hidden.substr(at);
      at += 1;
      if (here.starts_with(header)) {
        // The header's last line end may share a token with the content, which is then a target.
        first_target =
            std::mismatch(id, chat.ids.end(), header_ids.begin(), header_ids.end()).first -
            chat.ids.begin();
      } else if (here.starts_with(layout.start)) {
        first_target = -1;
      } else if (here.starts_with(layout.end) && first_target >= 0) {
        std::fill(chat.targets.begin() + first_target,
                  chat.targets.begin() + (id - chat.ids.begin()) + 1,
                  turns < learned.size() && learned[turns]);
        first_target = -1;
        ++turns;
      }
    }
    return turns;
  }

  Tokenizer tokenizer;
  TurnLayout layout;
  std::string source;
  std::string stand_in;
  jinja::Template program;
  std::string header;
  std::vector<int32_t> header_ids;
  int32_t start_id;
  int32_t end_id;
  // transformers passes these two as None when there are none.
  nlohmann::json variables = {{"tools", nullptr}, {"documents", nullptr}};
  uint64_t fingerprint = 0;
};

ChatFormat ChatFormat::load(const std::filesystem::path& folder_or_tokenizer_file,
                            const Tokenizer& tokenizer) {
  const std::filesystem::path path = tokenizer_file(snapshot_in(folder_or_tokenizer_file));
  std::optional<TemplateFile> file = find_chat_template(path.parent_path());
  const TurnLayout& layout =
      file ? layout_of_template(*file) : layout_of_vocabulary(tokenizer, path.parent_path());
  if (!file) file = TemplateFile{layout.plain_template(), path, true};
  ChatFormat format(std::make_shared<const Parts>(tokenizer, layout, *file));
  // A template that cannot be followed is refused now, and not at some record.
  format.encode({{"user", "a"}, {"assistant", "b"}, {"user", "c"}}, true);
  return format;
}

ChatTokens ChatFormat::encode(const std::vector<Message>& messages,
                              bool add_generation_prompt) const {
  if (messages.empty()) refuse("the conversation has no messages");
  const std::string with_quotes_hidden = parts_->render(messages, add_generation_prompt);
  std::string text = with_quotes_hidden;
  std::ranges::replace(text, kQuotedMark, '<');
  ChatTokens chat{parts_->tokenizer.encode(text), {}};
  chat.targets.resize(chat.ids.size());
  std::vector<bool> learned;
  for (const Message& message : messages) {
    if (message.role == "assistant") learned.push_back(message.learned);
  }
  if (parts_->mark_targets(text, with_quotes_hidden, learned, chat) != learned.size()) {
    refuse(
        "{}: the chat template is a variation of {} that does not put each answer between '{}' and "
        "'{}'",
        parts_->source, name(), printable(parts_->header, 60), parts_->layout.end);
  }
  return chat;
}

int32_t ChatFormat::end_of_turn() const { return parts_->end_id; }

std::string ChatFormat::stand_in_template() const { return parts_->stand_in; }

std::string ChatFormat::name() const { return std::string(parts_->layout.name); }

uint64_t ChatFormat::fingerprint() const { return parts_->fingerprint; }

}  // namespace weft
