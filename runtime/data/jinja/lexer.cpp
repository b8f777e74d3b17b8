#include "runtime/data/jinja/lexer.h"

#include <algorithm>
#include <cctype>

#include "layouts/messages.h"
#include "runtime/data/jinja/values.h"
#include "runtime/data/tokenizers/unicode.h"
#include "runtime/files/files.h"

namespace weft::jinja {
namespace {

// Parsing and running recurse, at worst once for each lexeme of a tag and for each open block.
constexpr size_t kMaxLexemesInTag = 400;
constexpr size_t kMaxLexemes = 10'000;

size_t find_tag(std::string_view text) {
  return std::min({text.find("{{"), text.find("{%"), text.find("{#"), text.size()});
}

// Jinja's lstrip_blocks: drops the spaces between the start of a line and a {% or {#.
std::string_view without_indent(std::string_view text, bool starts_line) {
  const size_t line = text.rfind('\n') + 1;
  const bool only_indent = (line > 0 || starts_line) && strip_left(text.substr(line)).empty();
  return only_indent ? text.substr(0, line) : text;
}

std::string take_string(std::string_view& rest) {
  constexpr std::string_view kEscapes = "ntr\\'\"";
  constexpr std::string_view kMeanings = "\n\t\r\\'\"";
  std::string text;
  for (size_t at = 1; at < rest.size(); ++at) {
    if (rest[at] == rest[0]) {
      rest.remove_prefix(at + 1);
      return text;
    }
    if (rest[at] != '\\' || at + 1 == rest.size()) {
      text += rest[at];
      continue;
    }
    const size_t escape = kEscapes.find(rest[++at]);
    if (escape == std::string_view::npos) refuse_use(rest.substr(at - 1, 2));
    text += kMeanings[escape];
  }
  refuse("has a string that never ends");
}

Lexeme take_lexeme(std::string_view& rest) {
  if (rest[0] == '\'' || rest[0] == '"') return {Lexeme::Kind::string, take_string(rest)};
  const auto in_word = [](uint8_t c) { return std::isalnum(c) != 0 || c == '_'; };
  Lexeme::Kind kind = Lexeme::Kind::symbol;
  size_t length = rest.find_first_of("=!<>") == 0 && rest.substr(1).starts_with('=') ? 2 : 1;
  if (in_word(rest[0])) {
    kind = rest[0] <= '9' ? Lexeme::Kind::number : Lexeme::Kind::name;
    length = std::ranges::find_if_not(rest, in_word) - rest.begin();
  }
  Lexeme lexeme{kind, std::string(rest.substr(0, length))};
  rest.remove_prefix(length);
  return lexeme;
}

bool skip(std::string_view& rest, std::string_view prefix) {
  if (!rest.starts_with(prefix)) return false;
  rest.remove_prefix(prefix.size());
  return true;
}

}  // namespace

Lexemes::Lexemes(std::string_view source) {
  std::string plain = with_replaced(with_replaced(source, "\r\n", "\n"), "\r", "\n");
  if (valid_utf8_prefix(plain) < plain.size()) refuse("is not valid UTF-8");
  if (plain.ends_with('\n')) plain.pop_back();
  for (std::string_view rest = plain; !rest.empty();) {
    const bool starts_line =
        rest.size() == plain.size() || plain[plain.size() - rest.size() - 1] == '\n';
    std::string_view text = rest.substr(0, find_tag(rest));
    const std::string_view opener = rest.substr(text.size(), 2);
    rest.remove_prefix(text.size() + opener.size());
    if (skip(rest, "-")) {
      text = strip_right(text);
    } else if (!skip(rest, "+") && (opener == "{%" || opener == "{#")) {
      text = without_indent(text, starts_line);
    }
    if (!text.empty()) all_.push_back({Lexeme::Kind::text, std::string(text)});
    if (opener.empty()) break;

    const std::string_view closer = opener == "{{" ? "}}" : opener == "{%" ? "%}" : "#}";
    if (opener == "{#") {
      const size_t end = rest.find(closer);
      if (end == std::string_view::npos) refuse("has a comment that never ends");
      rest.remove_prefix(end > 0 && (rest[end - 1] == '-' || rest[end - 1] == '+') ? end - 1 : end);
    } else {
      all_.push_back({Lexeme::Kind::symbol, std::string(opener)});
      read_tag(rest, closer);
    }
    const char sign = rest[0];
    rest.remove_prefix(rest.find(closer) + closer.size());
    if (sign == '-') {
      rest = strip_left(rest);
    } else if (sign != '+' && opener != "{{") {
      skip(rest, "\n");  // Jinja's trim_blocks.
    }
    if (all_.size() > kMaxLexemes) refuse("is too long");
  }
  all_.push_back({Lexeme::Kind::end, ""});
}

// Leaves `rest` at the closer, or at the sign before it.
void Lexemes::read_tag(std::string_view& rest, std::string_view closer) {
  for (size_t count = 0;; ++count) {
    rest = strip_left(rest);
    if (rest.empty()) refuse("lacks a {}", closer);
    if (count > kMaxLexemesInTag) refuse("has a tag that is too long");
    if (rest.substr(rest[0] == '-' || rest[0] == '+' ? 1 : 0).starts_with(closer)) break;
    all_.push_back(take_lexeme(rest));
  }
  all_.push_back({Lexeme::Kind::symbol, std::string(closer)});
}

const Lexeme& Lexemes::peek(size_t ahead) const {
  return all_[std::min(next_ + ahead, all_.size() - 1)];
}

Lexeme Lexemes::take() {
  Lexeme lexeme = peek();
  ++next_;
  return lexeme;
}

bool Lexemes::is(std::string_view word, size_t ahead) const {
  const Lexeme& lexeme = peek(ahead);
  return (lexeme.kind == Lexeme::Kind::name || lexeme.kind == Lexeme::Kind::symbol) &&
         lexeme.text == word;
}

bool Lexemes::take_if(std::string_view word) {
  const bool found = is(word);
  next_ += found ? 1 : 0;
  return found;
}

void Lexemes::expect(std::string_view word) {
  if (!take_if(word)) refuse_next();
}

std::string Lexemes::take_name() {
  if (peek().kind != Lexeme::Kind::name) refuse_next();
  return take().text;
}

void Lexemes::refuse_next() const {
  if (peek().kind == Lexeme::Kind::end) refuse("ends too early");
  refuse_use(peek().text);
}

}  // namespace weft::jinja
