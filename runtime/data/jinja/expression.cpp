// A recursive-descent parser. Each function below binds more tightly than the one after it.
#include "runtime/data/jinja/expression.h"

#include <algorithm>
#include <charconv>

#include "layouts/messages.h"
#include "runtime/files/files.h"

namespace weft::jinja {
namespace {

template <class Compute>
Expression computed(Compute compute) {
  return [compute = std::move(compute)](Variables& variables, Value& room) -> const Value& {
    return room = compute(variables);
  };
}

Expression literal(Value value) {
  return [value = std::make_shared<const Value>(std::move(value))](
             Variables&, Value&) -> const Value& { return *value; };
}

Expression binary(std::string symbol, Expression left, Expression right) {
  return computed([symbol = std::move(symbol), left = std::move(left),
                   right = std::move(right)](Variables& variables) {
    Value room;
    return apply_operator(symbol, evaluate(left, variables), right(variables, room));
  });
}

Expression negation(Expression operand) {
  return computed([operand = std::move(operand)](Variables& variables) {
    Value room;
    return !is_true(operand(variables, room));
  });
}

struct ArgumentList {
  std::vector<Expression> values;
  std::vector<std::string> keywords;

  Values positional(Variables& variables) const {
    if (!keywords.empty()) refuse_use(keywords[0] + "=");
    Values all;
    for (const Expression& value : values) all.push_back(evaluate(value, variables));
    return all;
  }
};

// After the opening bracket.
ArgumentList parse_arguments(Lexemes& in, std::string_view closer) {
  ArgumentList arguments;
  while (!in.take_if(closer)) {
    if (in.is("=", 1)) {
      arguments.keywords.push_back(in.take_name());
      in.expect("=");
    }
    arguments.values.push_back(parse_expression(in));
    if (!in.is(closer)) in.expect(",");
  }
  return arguments;
}

Value call_function(const std::string& name, const ArgumentList& arguments, Variables& variables) {
  if (name == "namespace" && arguments.keywords.size() == arguments.values.size()) {
    Value fields = Value::object();
    for (size_t i = 0; i < arguments.values.size(); ++i)
      fields[arguments.keywords[i]] = evaluate(arguments.values[i], variables);
    return fields;
  }
  const Values values = arguments.positional(variables);
  if (name == "raise_exception" && values.size() == 1)
    refuse("refuses the conversation: {}", printable(to_text(values[0]), 200));
  refuse_use(name);
}

Expression parse_name(Lexemes& in) {
  const std::string name = in.take_name();
  if (name == "true" || name == "True") return literal(true);
  if (name == "false" || name == "False") return literal(false);
  if (name == "none" || name == "None") return literal(nullptr);
  if (in.take_if("(")) {
    return computed([name, arguments = parse_arguments(in, ")")](Variables& variables) {
      return call_function(name, arguments, variables);
    });
  }
  return [name](Variables& variables, Value& room) -> const Value& {
    const Value* found = variables.find(name);
    return found != nullptr ? *found : room = undefined();
  };
}

Expression parse_primary(Lexemes& in) {
  if (in.peek().kind == Lexeme::Kind::string) {
    std::string text;
    while (in.peek().kind == Lexeme::Kind::string) text += in.take().text;
    return literal(text);
  }
  if (in.peek().kind == Lexeme::Kind::number) {
    const std::string digits = in.take().text;
    int32_t number = 0;
    const auto [end, error] = std::from_chars(digits.data(), digits.data() + digits.size(), number);
    if (error != std::errc() || *end != '\0') refuse_use(digits);
    return literal(number);
  }
  if (in.take_if("[")) {
    return computed([items = parse_arguments(in, "]")](Variables& variables) {
      return Value(items.positional(variables));
    });
  }
  if (!in.take_if("(")) return parse_name(in);
  Expression inner = parse_expression(in);
  in.expect(")");
  return inner;
}

Expression item(Expression whole, Expression key) {
  return [whole = std::move(whole), key = std::move(key)](Variables& variables,
                                                          Value& room) -> const Value& {
    Value key_room;
    return item_of(whole(variables, room), key(variables, key_room));
  };
}

// After the '[' of an index or a slice.
Expression parse_subscript(Lexemes& in, Expression whole) {
  const auto part = [&] {
    return in.is(":") || in.is("]") ? literal(nullptr) : parse_expression(in);
  };
  Expression start = part();
  if (in.take_if("]")) return item(std::move(whole), std::move(start));
  in.expect(":");
  const Expression stop = part();
  const Expression step = in.take_if(":") ? part() : literal(nullptr);
  in.expect("]");
  return computed([=](Variables& variables) {
    Value room;
    return slice_of(whole(variables, room), evaluate(start, variables), evaluate(stop, variables),
                    evaluate(step, variables));
  });
}

// A filter or a method, with its arguments if it has any.
Expression parse_call(Lexemes& in, Expression subject,
                      Value (*apply)(std::string_view, const Value&, const Values&)) {
  std::string name = in.take_name();
  ArgumentList arguments = in.take_if("(") ? parse_arguments(in, ")") : ArgumentList{};
  return computed([apply, name = std::move(name), subject = std::move(subject),
                   arguments = std::move(arguments)](Variables& variables) {
    Value room;
    return apply(name, subject(variables, room), arguments.positional(variables));
  });
}

Expression parse_postfix(Lexemes& in) {
  if (in.take_if("-")) return binary("-", literal(0), parse_postfix(in));
  Expression value = parse_primary(in);
  while (true) {
    if (in.take_if("[")) {
      value = parse_subscript(in, std::move(value));
    } else if (!in.take_if(".")) {
      return value;
    } else if (in.is("(", 1)) {
      value = parse_call(in, std::move(value), call_method);
    } else {
      value = item(std::move(value), literal(in.take_name()));
    }
  }
}

Expression parse_filters(Lexemes& in) {
  Expression value = parse_postfix(in);
  while (true) {
    if (in.take_if("|")) {
      value = parse_call(in, std::move(value), apply_filter);
    } else if (in.take_if("is")) {
      const bool wanted = !in.take_if("not");
      value = computed(
          [wanted, test = in.take_name(), subject = std::move(value)](Variables& variables) {
            Value room;
            return passes_test(test, subject(variables, room)) == wanted;
          });
    } else {
      return value;
    }
  }
}

// Operators of one strength, which group from the left.
Expression parse_chain(Lexemes& in, std::initializer_list<std::string_view> symbols,
                       Expression (*operand)(Lexemes&)) {
  Expression value = operand(in);
  while (std::ranges::any_of(symbols, [&](std::string_view symbol) { return in.is(symbol); })) {
    std::string symbol = in.take().text;
    value = binary(std::move(symbol), std::move(value), operand(in));
  }
  return value;
}

Expression parse_product(Lexemes& in) { return parse_chain(in, {"*", "%"}, parse_filters); }
Expression parse_joined(Lexemes& in) { return parse_chain(in, {"~"}, parse_product); }
Expression parse_sum(Lexemes& in) { return parse_chain(in, {"+", "-"}, parse_joined); }

// Python's a < b < c is left for the caller to refuse.
Expression parse_comparison(Lexemes& in) {
  Expression left = parse_sum(in);
  if (in.take_if("not")) {
    in.expect("in");
    return binary("not in", std::move(left), parse_sum(in));
  }
  for (const char* symbol : {"==", "!=", "<", ">", "<=", ">=", "in"}) {
    if (in.take_if(symbol)) return binary(symbol, std::move(left), parse_sum(in));
  }
  return left;
}

Expression parse_not(Lexemes& in) {
  return in.take_if("not") ? negation(parse_not(in)) : parse_comparison(in);
}

// `and` and `or` give the operand that decides them, and do not compute the other.
Expression parse_logic(Lexemes& in, std::string_view keyword, Expression (*operand)(Lexemes&)) {
  Expression left = operand(in);
  if (!in.take_if(keyword)) return left;
  return [left = std::move(left), right = parse_logic(in, keyword, operand),
          decisive = keyword == "or"](Variables& variables, Value& room) -> const Value& {
    const Value& first = left(variables, room);
    return is_true(first) == decisive ? first : right(variables, room);
  };
}

Expression parse_and(Lexemes& in) { return parse_logic(in, "and", parse_not); }

}  // namespace

Expression parse_without_condition(Lexemes& lexemes) {
  return parse_logic(lexemes, "or", parse_and);
}

Expression parse_expression(Lexemes& lexemes) {
  Expression value = parse_without_condition(lexemes);
  if (!lexemes.take_if("if")) return value;
  Expression condition = parse_without_condition(lexemes);
  Expression otherwise = lexemes.take_if("else") ? parse_expression(lexemes) : literal(undefined());
  return [value = std::move(value), condition = std::move(condition),
          otherwise = std::move(otherwise)](Variables& variables, Value& room) -> const Value& {
    return (is_true(condition(variables, room)) ? value : otherwise)(variables, room);
  };
}

Value evaluate(const Expression& expression, Variables& variables) {
  Value room;
  const Value& value = expression(variables, room);
  if (&value == &room) return room;
  return value;
}

Value* Variables::find(const std::string& name) {
  for (auto scope = scopes_.rbegin(); scope != scopes_.rend(); ++scope) {
    if (const auto found = scope->find(name); found != scope->end()) return &*found;
  }
  return nullptr;
}

}  // namespace weft::jinja
