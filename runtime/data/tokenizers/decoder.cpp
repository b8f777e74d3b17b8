#include "runtime/data/tokenizers/decoder.h"

#include "layouts/messages.h"
#include "runtime/data/tokenizers/byte_spelling.h"
#include "runtime/data/tokenizers/sections.h"
#include "runtime/data/tokenizers/unicode.h"

namespace weft {
namespace {

using Pieces = std::vector<std::string>;

// A run of tokens such as <0xC3> becomes its text. If that is not valid, each becomes U+FFFD.
void join_fallback_bytes(Pieces& pieces) {
  Pieces joined;
  std::string bytes;
  const auto end_run = [&] {
    if (valid_utf8_prefix(bytes) < bytes.size()) {
      joined.insert(joined.end(), bytes.size(), "\uFFFD");
    } else if (!bytes.empty()) {
      joined.push_back(bytes);
    }
    bytes.clear();
  };
  for (std::string& piece : pieces) {
    if (const std::optional<uint8_t> byte = byte_of_fallback(piece)) {
      bytes += static_cast<char>(*byte);
    } else {
      end_run();
      joined.push_back(std::move(piece));
    }
  }
  end_run();
  pieces = std::move(joined);
}

std::function<void(Pieces&)> decoding_step(const nlohmann::json& step, const std::string& name) {
  const std::string type = step_type(step);
  if (type == "ByteFallback") return join_fallback_bytes;
  if (type == "Fuse") return [](Pieces& pieces) { pieces = {join(pieces, "")}; };
  if (type == "Replace") {
    return [from = replaced_text(step, name),
            to = step.at("content").get<std::string>()](Pieces& pieces) {
      for (std::string& piece : pieces) piece = with_replaced(piece, from, to);
    };
  }
  if (type == "Strip" && step.at("start") == 1 && step.at("stop") == 0) {
    return [unwanted = step.at("content").get<std::string>()](Pieces& pieces) {
      for (std::string& piece : pieces)
        if (piece.starts_with(unwanted)) piece.erase(0, unwanted.size());
    };
  }
  if (type == "Metaspace" && step.at("replacement") == kSpaceMark) {
    return [prepended = prepend_scheme_of(step, name) != "never"](Pieces& pieces) {
      for (size_t i = 0; i < pieces.size(); ++i)
        pieces[i] = with_replaced(pieces[i], kSpaceMark, i == 0 && prepended ? "" : " ");
    };
  }
  refuse_tokenizer(name, "decoder", type);
}

}  // namespace

TokenDecoder::TokenDecoder(const nlohmann::json& section, bool byte_level, const std::string& name)
    : byte_level_(byte_level) {
  if (byte_level) return;
  if (section.is_null()) steps_.emplace_back([](Pieces& pieces) { pieces = {join(pieces, " ")}; });
  for (const nlohmann::json& step : steps_of(section, "decoders"))
    steps_.push_back(decoding_step(step, name));
}

std::string TokenDecoder::decode(std::span<const VocabularyEntry* const> tokens) const {
  Pieces pieces;
  for (const VocabularyEntry* token : tokens) {
    const bool spells_bytes = byte_level_ && !token->added;
    pieces.push_back(spells_bytes ? bytes_of_visible(token->text).value_or(token->text)
                                  : token->text);
  }
  for (const auto& step : steps_) step(pieces);
  return as_valid_utf8(join(pieces, ""));
}

}  // namespace weft
