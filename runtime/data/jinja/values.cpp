#include "runtime/data/jinja/values.h"

#include <algorithm>

#include "layouts/messages.h"
#include "runtime/data/tokenizers/unicode.h"
#include "runtime/files/files.h"

namespace weft::jinja {
namespace {

constexpr size_t kMaxTextBytes = 1 << 30;

const std::string& text_in(const Value& value) { return value.get_ref<const std::string&>(); }

int64_t integer_in(const Value& value) {
  if (!value.is_number_integer()) refuse("has a {} where it needs a number", value.type_name());
  // Small enough that no operator overflows.
  if (value > INT32_MAX || value < INT32_MIN) refuse("has a number that is too large");
  return value.get<int64_t>();
}

bool starts_character(char byte) { return (byte & 0xC0) != 0x80; }

bool is_stripped(std::string_view character, std::string_view characters) {
  if (!characters.empty()) return characters.find(character) != std::string_view::npos;
  // Python also counts ASCII's four separators as spaces.
  const char32_t code = take_character(character);
  return is_white_space(code) || (code >= 0x1C && code <= 0x1F);
}

// Python indexes a text by characters.
Value characters_of(const std::string& text) {
  Value characters = Value::array();
  for (auto at = text.begin(); at != text.end();) {
    const auto next = std::find_if(at + 1, text.end(), starts_character);
    characters.push_back(std::string(at, next));
    at = next;
  }
  return characters;
}

bool are_equal(const Value& left, const Value& right) {
  return left == right || (left.is_discarded() && right.is_discarded());
}

bool contains(const Value& whole, const Value& part) {
  if (whole.is_string()) return text_in(whole).find(text_in(part)) != std::string::npos;
  if (whole.is_object()) return part.is_string() && whole.contains(text_in(part));
  if (whole.is_array()) return std::find(whole.begin(), whole.end(), part) != whole.end();
  if (!whole.is_discarded()) refuse("looks for something in a {}", whole.type_name());
  return false;
}

Value apply_to_integers(std::string_view symbol, int64_t left, int64_t right) {
  if (symbol == "+") return left + right;
  if (symbol == "-") return left - right;
  if (symbol == "*") return left * right;
  if (symbol == "%" && right > 0) return (left % right + right) % right;
  if (symbol == "<") return left < right;
  if (symbol == ">") return left > right;
  if (symbol == "<=") return left <= right;
  if (symbol == ">=") return left >= right;
  refuse_use(symbol);
}

Value split_at(std::string_view text, std::string_view separator) {
  Value parts = Value::array();
  for (size_t at = text.find(separator); at != std::string_view::npos; at = text.find(separator)) {
    parts.push_back(text.substr(0, at));
    text.remove_prefix(at + separator.size());
  }
  parts.push_back(text);
  return parts;
}

}  // namespace

void refuse_use(std::string_view what) {
  refuse("uses '{}' in a way that weft cannot follow", printable(what));
}

std::string_view strip_left(std::string_view text, std::string_view characters) {
  while (!text.empty()) {
    const size_t length =
        std::find_if(text.begin() + 1, text.end(), starts_character) - text.begin();
    if (!is_stripped(text.substr(0, length), characters)) break;
    text.remove_prefix(length);
  }
  return text;
}

std::string_view strip_right(std::string_view text, std::string_view characters) {
  while (!text.empty()) {
    size_t last = text.size() - 1;
    while (last > 0 && !starts_character(text[last])) --last;
    if (!is_stripped(text.substr(last), characters)) break;
    text = text.substr(0, last);
  }
  return text;
}

bool is_true(const Value& value) {
  if (value.is_boolean()) return value.get<bool>();
  if (value.is_number()) return value != 0;
  if (value.is_string()) return !text_in(value).empty();
  return value.is_structured() && !value.empty();
}

std::string to_text(const Value& value) {
  if (value.is_string()) return text_in(value);
  if (value.is_discarded()) return "";
  if (value.is_null()) return "None";
  if (value.is_boolean()) return value.get<bool>() ? "True" : "False";
  return std::to_string(integer_in(value));
}

const Value& item_of(const Value& value, const Value& key) {
  static const Value kUndefined = undefined();
  if (value.is_discarded()) refuse("reads '{}' of something undefined", printable(to_text(key)));
  if (value.is_string() && key.is_number()) refuse_use("an index into a text");
  if (value.is_object() && key.is_string()) {
    const auto found = value.find(text_in(key));
    return found == value.end() ? kUndefined : *found;
  }
  if (!value.is_array() || !key.is_number()) return kUndefined;
  const auto size = static_cast<int64_t>(value.size());
  const int64_t index = integer_in(key) + (key < 0 ? size : 0);
  return index >= 0 && index < size ? value[index] : kUndefined;
}

Value slice_of(const Value& value, const Value& start, const Value& stop, const Value& step) {
  if (value.is_string()) {
    std::string text;
    for (const Value& character : slice_of(characters_of(text_in(value)), start, stop, step))
      text += text_in(character);
    return text;
  }
  const int64_t stride = step.is_null() ? 1 : integer_in(step);
  if (!value.is_array() || stride == 0) refuse_use("a slice");
  const auto size = static_cast<int64_t>(value.size());
  const int64_t lowest = stride > 0 ? 0 : -1;
  const auto bound = [&](const Value& given, bool low_by_default) {
    if (given.is_null()) return low_by_default ? lowest : lowest + size;
    return std::clamp(integer_in(given) + (given < 0 ? size : 0), lowest, lowest + size);
  };
  Value items = Value::array();
  const int64_t end = bound(stop, stride < 0);
  for (int64_t i = bound(start, stride > 0); stride > 0 ? i < end : i > end; i += stride)
    items.push_back(value[i]);
  return items;
}

Value apply_operator(std::string_view symbol, Value left, const Value& right) {
  if (symbol == "==") return are_equal(left, right);
  if (symbol == "!=") return !are_equal(left, right);
  if (symbol == "in") return contains(right, left);
  if (symbol == "not in") return !contains(right, left);
  if (symbol == "~") return apply_operator("+", to_text(left), to_text(right));
  if (left.is_discarded() || right.is_discarded())
    refuse("has '{}' beside something undefined, such as a bos_token that is not set", symbol);
  if (symbol == "+" && left.is_string() && right.is_string()) {
    if (left.get_ref<std::string&>().append(text_in(right)).size() > kMaxTextBytes)
      refuse("makes a text that is too long");
    return left;
  }
  if (symbol == "+" && left.is_array() && right.is_array()) {
    left.insert(left.end(), right.begin(), right.end());
    return left;
  }
  return apply_to_integers(symbol, integer_in(left), integer_in(right));
}

Value apply_filter(std::string_view name, const Value& value, const Values& arguments) {
  if (name == "default" && arguments.size() == 1)
    return value.is_discarded() ? arguments[0] : value;
  if (!arguments.empty()) refuse_use(name);
  if (name == "trim") return call_method("strip", to_text(value), {});
  if (name == "string") return to_text(value);
  if (name == "length" || name == "count") {
    if (value.is_string()) return std::ranges::count_if(text_in(value), starts_character);
    if (value.is_structured()) return static_cast<int64_t>(value.size());
    if (value.is_discarded()) return 0;
  }
  if (value.is_array() && (name == "first" || name == "last"))
    return item_of(value, name == "first" ? 0 : -1);
  refuse_use(name);
}

Value call_method(std::string_view name, const Value& value, const Values& arguments) {
  if (value.is_object() && name == "get" && (arguments.size() == 1 || arguments.size() == 2))
    return value.value(text_in(arguments[0]), arguments.size() == 2 ? arguments[1] : Value());
  if (!value.is_string()) refuse_use(name);
  const std::string& text = text_in(value);
  const std::string first = arguments.empty() ? "" : text_in(arguments[0]);
  if (!arguments.empty() && first.empty()) refuse_use(name);
  if (arguments.size() <= 1) {
    if (name == "strip") return strip_left(strip_right(text, first), first);
    if (name == "lstrip") return strip_left(text, first);
    if (name == "rstrip") return strip_right(text, first);
  }
  if (arguments.size() == 1) {
    if (name == "startswith") return text.starts_with(first);
    if (name == "endswith") return text.ends_with(first);
    if (name == "split") return split_at(text, first);
  }
  if (arguments.size() == 2 && name == "replace")
    return with_replaced(text, first, text_in(arguments[1]));
  refuse_use(name);
}

bool passes_test(std::string_view name, const Value& value) {
  if (name == "defined") return !value.is_discarded();
  if (name == "undefined") return value.is_discarded();
  if (name == "none") return value.is_null();
  if (name == "string") return value.is_string();
  if (name == "mapping") return value.is_object();
  if (name == "iterable") return value.is_structured() || value.is_string() || value.is_discarded();
  if (name == "true" || name == "false") return value == (name == "true");
  refuse_use(name);
}

}  // namespace weft::jinja
