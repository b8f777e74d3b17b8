// What a template computes with, and the operators, filters, tests and methods on it. They follow
// Python's. Errors continue a sentence that starts with the template's name.
#pragma once

#include <nlohmann/json.hpp>
#include <string>
#include <string_view>
#include <vector>

namespace weft::jinja {

// Null is Python's None. JSON's spare "discarded" type stands for an undefined variable.
using Value = nlohmann::json;
using Values = std::vector<Value>;

inline Value undefined() { return Value::value_t::discarded; }

[[noreturn]] void refuse_use(std::string_view what);

// Without `characters` these strip white space.
std::string_view strip_left(std::string_view text, std::string_view characters = {});
std::string_view strip_right(std::string_view text, std::string_view characters = {});

bool is_true(const Value& value);
std::string to_text(const Value& value);

// value.key or value[key]. The reference is into `value`, or to an undefined one.
const Value& item_of(const Value& value, const Value& key);
// value[start:stop:step], where any of the three may be null.
Value slice_of(const Value& value, const Value& start, const Value& stop, const Value& step);

Value apply_operator(std::string_view symbol, Value left, const Value& right);
Value apply_filter(std::string_view name, const Value& value, const Values& arguments);
Value call_method(std::string_view name, const Value& value, const Values& arguments);
bool passes_test(std::string_view name, const Value& value);

}  // namespace weft::jinja
