// Cuts a template into text and the words inside its tags.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace weft::jinja {

struct Lexeme {
  // A symbol is an operator, a bracket, or one of {{, }}, {% and %}.
  enum class Kind : uint8_t { text, name, number, string, symbol, end };

  Kind kind;
  std::string text;
};

// A template's lexemes, taken one by one. Comments and the spaces that tags strip are gone.
class Lexemes {
 public:
  explicit Lexemes(std::string_view source);

  const Lexeme& peek(size_t ahead = 0) const;
  Lexeme take();
  // Whether that lexeme is this symbol or keyword.
  bool is(std::string_view word, size_t ahead = 0) const;
  bool take_if(std::string_view word);
  void expect(std::string_view word);
  std::string take_name();
  [[noreturn]] void refuse_next() const;

 private:
  void read_tag(std::string_view& rest, std::string_view closer);

  std::vector<Lexeme> all_;
  size_t next_ = 0;
};

}  // namespace weft::jinja
