#include "runtime/data/tokenizers/tokenizer_files.h"

#include <array>
#include <nlohmann/json.hpp>
#include <set>
#include <sstream>

#include "layouts/messages.h"
#include "runtime/data/tokenizers/sections.h"
#include "runtime/files/format.h"
#include "runtime/files/json.h"
#include "runtime/files/text_stream.h"

namespace weft {
namespace {

namespace fs = std::filesystem;
using nlohmann::json;

bool is_there(const fs::path& path) {
  std::error_code unreadable;
  return fs::exists(fs::symlink_status(path, unreadable));
}

std::vector<std::string> lines_of(const fs::path& path) {
  const std::string text = read_text_file(path, kMaxJsonBytes);
  if (const Recognized other = recognize_signature(text); other.format != Format::unknown)
    refuse("{} is {}", path.string(), describe(other));
  std::istringstream stream(with_plain_line_ends(text));
  std::vector<std::string> lines;
  for (std::string line; std::getline(stream, line);) {
    if (std::ssize(lines) == kMaxJsonValues)
      refuse("{} has more than {} lines", path.string(), format_count(kMaxJsonValues));
    lines.push_back(std::move(line));
  }
  return lines;
}

// Newer files give a token as an object with its options.
std::string content_of(const json& token) {
  return token.is_object() ? token.at("content") : token;
}

// Those that were added to the vocabulary, and the special ones in it.
json added_tokens_of(const fs::path& folder, const json& config, const json& vocabulary,
                     std::set<std::string> special) {
  json added = json::array();
  std::set<std::string> known;
  const auto add = [&](json token, const json& id) {
    token["id"] = id;
    if (known.insert(content_of(token)).second) added.push_back(std::move(token));
  };
  for (const json& settings : {config, json_if_there(folder / "special_tokens_map.json")}) {
    for (const auto& [key, value] : settings.items()) {
      if (key.ends_with("_token") && (value.is_string() || value.is_object()))
        special.insert(content_of(value));
      if (key != "additional_special_tokens" && key != "extra_special_tokens") continue;
      for (const json& token : value) special.insert(content_of(token));
    }
  }
  const json by_id = config.value("added_tokens_decoder", json::object());
  for (const auto& [id, token] : by_id.items()) add(token, json::parse(id));
  const json by_text = json_if_there(folder / "added_tokens.json");
  for (const auto& [text, id] : by_text.items())
    add({{"content", text}, {"special", special.contains(text)}}, id);
  for (const std::string& text : special) {
    if (vocabulary.contains(text)) add({{"content", text}, {"special", true}}, vocabulary[text]);
  }
  return added;
}

json byte_level_bpe(const fs::path& file, const json& config) {
  const json vocabulary = read_json(file);
  std::vector<std::string> merges = lines_of(file.parent_path() / "merges.txt");
  for (std::string& merge : merges) merge.erase(merge.find_last_not_of(" \t") + 1);
  std::erase(merges, "");
  // CLIP and OpenAI's first GPT have the same two files, but mark the ends of words.
  for (const std::string& merge : merges) {
    if (merge.ends_with("</w>"))
      refuse("{} marks the ends of words, so it is not GPT-2's kind of BPE", file.string());
  }
  return {
      {"pre_tokenizer",
       {{"type", "ByteLevel"}, {"add_prefix_space", config.value("add_prefix_space", json())}}},
      {"model", {{"type", "BPE"}, {"vocab", vocabulary}, {"merges", merges}}},
      {"added_tokens", added_tokens_of(file.parent_path(), config, vocabulary, {"<|endoftext|>"})}};
}

json word_piece(const fs::path& file, const json& config) {
  json vocabulary = json::object();
  size_t id = 0;
  for (const std::string& token : lines_of(file)) vocabulary[token] = id++;
  return {{"normalizer",
           {{"type", "BertNormalizer"},
            {"lowercase", config.value("do_lower_case", json())},
            {"strip_accents", config.value("strip_accents", json())},
            {"handle_chinese_chars", config.value("tokenize_chinese_chars", json())}}},
          {"pre_tokenizer", {{"type", "BertPreTokenizer"}}},
          {"model",
           {{"type", "WordPiece"},
            {"vocab", vocabulary},
            {"unk_token", named_token(file.parent_path(), "unk_token").value_or("[UNK]")}}},
          {"added_tokens", added_tokens_of(file.parent_path(), config, vocabulary,
                                           {"[UNK]", "[CLS]", "[SEP]", "[PAD]", "[MASK]"})}};
}

bool is_like_roberta(const std::string& kind) {
  return kind.starts_with("Roberta") || kind.starts_with("Bart");
}

// The tokens before and after a text, or "". Without a tokenizer.json, the class and its settings
// choose them.
std::array<std::string, 2> framing_tokens(const fs::path& file, const json& config,
                                          const std::string& kind) {
  const auto token = [&](const char* role, const char* usual) {
    return named_token(file.parent_path(), role).value_or(usual);
  };
  if (file.filename() == "vocab.txt")
    return {token("cls_token", "[CLS]"), token("sep_token", "[SEP]")};
  if (is_like_roberta(kind)) return {token("cls_token", "<s>"), token("sep_token", "</s>")};
  return {field_or(config, "add_bos_token", false) ? token("bos_token", "<|endoftext|>") : "",
          field_or(config, "add_eos_token", false) ? token("eos_token", "<|endoftext|>") : ""};
}

json template_around(const std::array<std::string, 2>& tokens, const json& whole) {
  json step = {{"type", "TemplateProcessing"}};
  const auto add = [&](const std::string& token) {
    for (const json& added : whole.at("added_tokens")) {
      if (added.at("content") != token) continue;
      step["single"].push_back({{"SpecialToken", {{"id", token}}}});
      step["special_tokens"][token]["ids"] = {added.at("id")};
    }
  };
  add(tokens[0]);
  step["single"].push_back({{"Sequence", {{"id", "A"}}}});
  add(tokens[1]);
  return step;
}

// The second text of a pair ends as the first does. BERT gives it the segment 1, and RoBERTa also
// starts it with that token.
void add_pair_template(json& step, bool is_roberta) {
  json& pair = step["pair"] = step["single"];
  json end = pair.back();
  if (end.contains("SpecialToken") && is_roberta) pair.push_back(end);
  const unsigned segment = is_roberta ? 0 : 1;
  pair.push_back({{"Sequence", {{"id", "B"}, {"type_id", segment}}}});
  if (!end.contains("SpecialToken")) return;
  end["SpecialToken"]["type_id"] = segment;
  pair.push_back(end);
}

// What transformers takes from tokenizer_config.json over a tokenizer.json. Since version 5 that
// leaves out add_bos_token and add_eos_token.
void apply_settings(const json& config, json& whole) {
  const json prefix = config.value("add_prefix_space", json());
  if (prefix.is_boolean() && step_type(whole["pre_tokenizer"]) == "ByteLevel")
    whole["pre_tokenizer"]["add_prefix_space"] = prefix;
  // Like SentencePiece, T5's class drops the spaces at a text's end, which flan-T5's file keeps.
  if (const json kind = config.value("tokenizer_class", json());
      (kind == "T5Tokenizer" || kind == "T5TokenizerFast") &&
      step_type(whole["pre_tokenizer"]) == "Metaspace") {
    whole["pre_tokenizer"] = json::parse(R"({"type": "Sequence", "pretokenizers": [
        {"type": "WhitespaceSplit"}, {"type": "Metaspace", "replacement": "\u2581"}]})");
  }
  std::set<std::string> known;
  for (const json& token : whole["added_tokens"]) known.insert(content_of(token));
  for (const auto& [id, token] : section_of(config, "added_tokens_decoder").items()) {
    if (known.contains(content_of(token))) continue;
    whole["added_tokens"].push_back(token);
    whole["added_tokens"].back()["id"] = json::parse(id);
  }
}

}  // namespace

json json_if_there(const fs::path& path) {
  return is_there(path) ? read_json(path) : json::object();
}

std::optional<fs::path> find_tokenizer(const fs::path& folder) {
  if (is_there(folder / "tokenizer.json")) return folder / "tokenizer.json";
  if (is_there(folder / "vocab.json") && is_there(folder / "merges.txt"))
    return folder / "vocab.json";
  if (is_there(folder / "vocab.txt")) return folder / "vocab.txt";
  return std::nullopt;
}

fs::path tokenizer_file(const fs::path& path) {
  if (std::error_code unreadable; !fs::is_directory(path, unreadable)) return path;
  if (const std::optional<fs::path> file = find_tokenizer(path)) return *file;
  refuse("{} has no tokenizer.json, no vocab.json with merges.txt, and no vocab.txt",
         path.string());
}

json read_tokenizer_files(const fs::path& file) {
  const bool is_bpe = file.filename() == "vocab.json";
  const json config = json_if_there(file.parent_path() / "tokenizer_config.json");
  if (!is_bpe && file.filename() != "vocab.txt") {
    json whole = read_json(file);
    if (file.filename() == "tokenizer.json") apply_settings(config, whole);
    return whole;
  }
  // These files do not say how a text is cut into words. Only the class does, and Qwen's differs.
  const json named = config.value("tokenizer_class", json());
  const std::string kind = named.is_string() ? named.get<std::string>() : "";
  static const std::set<std::string> kAlike = {"GPT2", "Roberta",    "Bart",
                                               "Bert", "DistilBert", "Electra"};
  if (!kind.empty() && !kAlike.contains(kind.substr(0, kind.find("Tokenizer")))) {
    refuse("{} is of a {}, which weft does not read from this file. Save it as tokenizer.json",
           file.string(), printable(kind));
  }
  json whole = is_bpe ? byte_level_bpe(file, config) : word_piece(file, config);
  whole["post_processor"] = template_around(framing_tokens(file, config, kind), whole);
  add_pair_template(whole["post_processor"], is_like_roberta(kind));
  return whole;
}

std::optional<std::string> named_token(const fs::path& folder, const char* role) {
  for (const char* name : {"tokenizer_config.json", "special_tokens_map.json"}) {
    json token = json_if_there(folder / name).value(role, json());
    if (token.is_object()) token = token.value("content", json());
    if (token.is_string()) return token.get<std::string>();
  }
  return std::nullopt;
}

}  // namespace weft
