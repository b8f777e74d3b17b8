// Turns a prompt into tokens, and generated tokens into text as they come.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "runtime/data/tokenizers/chat.h"
#include "runtime/job/job.h"

namespace weft {

// It uses the model's tokenizer, or bytes.
class Codec {
 public:
  explicit Codec(const Job& job);

  // Both also start the text that decode() continues.
  std::vector<int32_t> encode(const std::string& prompt);
  std::vector<int32_t> encode(const std::vector<Message>& chat);
  // For an encoder-decoder. The text starts empty, and decode() leaves out special tokens.
  std::vector<int32_t> encode_source(const std::string& prompt);

  // A token may end within a character, whose bytes then wait for the next token or for finish().
  std::string decode(int32_t token);
  std::string finish();

  const std::vector<int32_t>& ends() const { return ends_; }
  bool ends_text(int32_t token) const;

 private:
  std::vector<int32_t> start_with(std::vector<int32_t> tokens);
  std::string waiting_text() const;

  const Job& job_;
  std::optional<Tokenizer> tokenizer_;
  std::vector<int32_t> ends_;
  // Whether the model has learned from framed texts, as the Llama family and runs on records have.
  bool frames_ = false;
  bool skips_specials_ = false;
  // As tokenizer_config.json may ask, "it 's so ." becomes "it's so.". All text then waits.
  bool cleans_up_spaces_ = false;
  // A token's text depends on those before it: at the very start it may lose a space.
  std::vector<int32_t> last_shown_;
  std::vector<int32_t> waiting_;
};

}  // namespace weft
