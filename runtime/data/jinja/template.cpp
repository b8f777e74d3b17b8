#include "runtime/data/jinja/template.h"

#include <algorithm>

#include "layouts/messages.h"
#include "runtime/data/jinja/expression.h"
#include "runtime/files/files.h"

namespace weft::jinja {
namespace {

// Adds what it writes to the string.
using Statement = std::function<void(Variables&, std::string&)>;

Statement parse_block(Lexemes& in, std::initializer_list<std::string_view> enders);

void expect_tag(Lexemes& in, std::string_view keyword) {
  in.expect(keyword);
  in.expect("%}");
}

// After `if` or `elif`.
Statement parse_if(Lexemes& in) {
  Expression condition = parse_expression(in);
  in.expect("%}");
  Statement then = parse_block(in, {"elif", "else", "endif"});
  Statement otherwise = [](Variables&, std::string&) {};
  if (in.take_if("elif")) {
    otherwise = parse_if(in);
  } else {
    if (in.take_if("else")) {
      in.expect("%}");
      otherwise = parse_block(in, {"endif"});
    }
    expect_tag(in, "endif");
  }
  return [condition = std::move(condition), then = std::move(then),
          otherwise = std::move(otherwise)](Variables& variables, std::string& out) {
    Value room;
    (is_true(condition(variables, room)) ? then : otherwise)(variables, out);
  };
}

Value loop_state(const Value& items, int64_t index, bool with_neighbours) {
  const auto length = static_cast<int64_t>(items.size());
  Value loop;
  loop["index0"] = index;
  loop["index"] = index + 1;
  loop["revindex0"] = length - index - 1;
  loop["revindex"] = length - index;
  loop["first"] = index == 0;
  loop["last"] = index + 1 == length;
  loop["length"] = length;
  if (with_neighbours && index > 0) loop["previtem"] = items[index - 1];
  if (with_neighbours && index + 1 < length) loop["nextitem"] = items[index + 1];
  return loop;
}

// Whether the word comes anywhere in the rest of the template.
bool is_ahead(const Lexemes& in, std::string_view word) {
  size_t ahead = 0;
  while (!in.is(word, ahead) && in.peek(ahead).kind != Lexeme::Kind::end) ++ahead;
  return in.is(word, ahead);
}

Statement parse_for(Lexemes& in) {
  std::string name = in.take_name();
  // Templates unpack pairs only to write tools, so that is refused when it is reached.
  bool unpacks = false;
  for (; in.take_if(","); unpacks = true) in.take_name();
  in.expect("in");
  Expression list = parse_without_condition(in);
  in.expect("%}");
  const bool with_neighbours = is_ahead(in, "previtem") || is_ahead(in, "nextitem");
  Statement body = parse_block(in, {"endfor"});
  expect_tag(in, "endfor");
  return [unpacks, with_neighbours, name = std::move(name), list = std::move(list),
          body = std::move(body)](Variables& variables, std::string& out) {
    const Value items = evaluate(list, variables);
    if (items.is_discarded()) return;
    if (unpacks || !items.is_array()) refuse_use("for");
    for (int64_t index = 0; index < std::ssize(items); ++index) {
      variables.open_scope();
      variables.set(name, items[index]);
      variables.set("loop", loop_state(items, index, with_neighbours));
      body(variables, out);
      variables.close_scope();
    }
  };
}

// `set name = ...`, or `set name.field = ...` for a namespace.
Statement parse_set(Lexemes& in) {
  std::string name = in.take_name();
  std::string field = in.take_if(".") ? in.take_name() : "";
  in.expect("=");
  Expression value = parse_expression(in);
  in.expect("%}");
  return [name = std::move(name), field = std::move(field), value = std::move(value)](
             Variables& variables, std::string&) {
    Value result = evaluate(value, variables);
    if (field.empty()) return variables.set(name, std::move(result));
    Value* fields = variables.find(name);
    if (fields == nullptr || !fields->is_object()) refuse_use(name + "." + field);
    (*fields)[field] = std::move(result);
  };
}

Statement parse_statement(Lexemes& in) {
  if (in.peek().kind == Lexeme::Kind::text)
    return [text = in.take().text](Variables&, std::string& out) { out += text; };
  if (in.take_if("{{")) {
    Expression value = parse_expression(in);
    in.expect("}}");
    return [value = std::move(value)](Variables& variables, std::string& out) {
      Value room;
      out += to_text(value(variables, room));
    };
  }
  in.expect("{%");
  if (in.take_if("if")) return parse_if(in);
  if (in.take_if("for")) return parse_for(in);
  if (in.take_if("set")) return parse_set(in);
  // transformers' own tag, which marks the assistant's words and writes them unchanged.
  expect_tag(in, "generation");
  Statement body = parse_block(in, {"endgeneration"});
  expect_tag(in, "endgeneration");
  return body;
}

// Stops inside the first tag that starts with one of `enders`. Without any, reads to the end.
Statement parse_block(Lexemes& in, std::initializer_list<std::string_view> enders) {
  const auto at_end = [&] {
    if (enders.size() == 0) return in.peek().kind == Lexeme::Kind::end;
    return std::ranges::any_of(enders, [&](std::string_view word) { return in.is(word, 1); }) &&
           in.take_if("{%");
  };
  std::vector<Statement> statements;
  while (!at_end()) statements.push_back(parse_statement(in));
  return [statements = std::move(statements)](Variables& variables, std::string& out) {
    for (const Statement& statement : statements) statement(variables, out);
  };
}

}  // namespace

Template::Template(std::string_view source, std::string name) : name_(std::move(name)) {
  try {
    Lexemes lexemes(source);
    body_ = parse_block(lexemes, {});
  } catch (const InputError& error) {
    refuse("{} {}", name_, error.what());
  }
}

std::string Template::render(nlohmann::json variables) const try {
  Variables scopes(std::move(variables));
  std::string out;
  body_(scopes, out);
  return out;
} catch (const InputError& error) {
  refuse("{} {}", name_, error.what());
} catch (const nlohmann::json::type_error&) {
  refuse("{} has something else where it needs a text", name_);
}

}  // namespace weft::jinja
