// Parses an expression into a function that computes it.
#pragma once

#include <deque>
#include <functional>

#include "runtime/data/jinja/lexer.h"
#include "runtime/data/jinja/values.h"

namespace weft::jinja {

// Each turn of a loop has a scope of its own, so what it sets is gone after it.
class Variables {
 public:
  explicit Variables(Value globals) { scopes_.push_back(std::move(globals)); }

  // Null if there is none.
  Value* find(const std::string& name);
  void set(const std::string& name, Value value) { scopes_.back()[name] = std::move(value); }
  void open_scope() { scopes_.emplace_back(Value::value_t::object); }
  void close_scope() { scopes_.pop_back(); }

 private:
  std::deque<Value> scopes_;
};

// Gives a reference, so that messages[0].role does not copy all the messages. A value that has to
// be computed is put in `room`.
using Expression = std::function<const Value&(Variables&, Value& room)>;

Value evaluate(const Expression& expression, Variables& variables);

Expression parse_expression(Lexemes& lexemes);
// Stops before an `if`, which in the head of a loop is not part of the expression.
Expression parse_without_condition(Lexemes& lexemes);

}  // namespace weft::jinja
