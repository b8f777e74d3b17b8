// print_tokens FOLDER: answers each line of JSON on standard input with what weft's tokenizer makes
// of it. A line has "text", "ids", or "messages" with "add_generation_prompt".
#include <iostream>
#include <nlohmann/json.hpp>

#include "layouts/error.h"
#include "runtime/data/tokenizers/chat.h"

int main(int argc, char** argv) try {
  if (argc != 2) throw weft::InputError("usage: print_tokens FOLDER");
  const auto tokenizer = weft::Tokenizer::load(argv[1]);
  std::optional<weft::ChatFormat> format;
  for (std::string line; std::getline(std::cin, line);) {
    const auto question = nlohmann::json::parse(line);
    nlohmann::json answer;
    if (question.contains("text")) {
      answer = tokenizer.encode_framed(question["text"].get<std::string>());
    } else if (question.contains("ids")) {
      answer = tokenizer.decode(question["ids"].get<std::vector<int32_t>>());
    } else {
      std::vector<weft::Message> messages;
      for (const auto& message : question.at("messages"))
        messages.push_back({message.at("role"), message.at("content")});
      if (!format) format = weft::ChatFormat::load(argv[1], tokenizer);
      answer = format->encode(messages, question.at("add_generation_prompt")).ids;
    }
    std::cout << answer << '\n';
  }
  return 0;
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
