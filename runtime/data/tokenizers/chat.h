// Conversations as token ids, in the model's chat format: ChatML or Llama 3's.
#pragma once

#include <cstdint>
#include <filesystem>
#include <memory>
#include <string>
#include <vector>

#include "runtime/data/tokenizer.h"

namespace weft {

struct Message {
  std::string role;  // "system", "user" or "assistant".
  std::string content;
  bool learned = true;  // False keeps a turn of the assistant from being targets.
};

struct ChatTokens {
  std::vector<int32_t> ids;
  // For each id, whether the assistant says it: its content, and the token that ends its turn.
  std::vector<bool> targets;
};

// Cheap to copy, and safe to use from several threads.
class ChatFormat {
 public:
  // Reads the template that lies with the tokenizer, and refuses another format by its name.
  // Without a template, a vocabulary with the special tokens of one format gets its plain form.
  static ChatFormat load(const std::filesystem::path& folder_or_tokenizer_file,
                         const Tokenizer& tokenizer);

  // The ids are those of transformers' apply_chat_template. `add_generation_prompt` opens a turn
  // for the assistant at the end. Refuses an unknown role, and what the template refuses.
  ChatTokens encode(const std::vector<Message>& messages, bool add_generation_prompt) const;

  int32_t end_of_turn() const;
  // The plain form in Jinja, if it stands in for a template. Otherwise empty.
  std::string stand_in_template() const;
  // "ChatML" or "Llama 3".
  std::string name() const;
  // Changes with the template, for the keys of caches. It does not cover the tokenizer.
  uint64_t fingerprint() const;

 private:
  struct Parts;
  explicit ChatFormat(std::shared_ptr<const Parts> parts) : parts_(std::move(parts)) {}

  std::shared_ptr<const Parts> parts_;
};

}  // namespace weft
