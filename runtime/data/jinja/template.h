// The part of the Jinja language that chat templates use, with transformers' settings: text,
// {{ expressions }}, if, for and set. Anything else is refused, never guessed at. An unknown filter
// or function is refused only when it is reached, so the branches that write tools do no harm.
#pragma once

#include <functional>
#include <nlohmann/json_fwd.hpp>
#include <string>
#include <string_view>

namespace weft::jinja {

class Variables;

// Safe to use from several threads.
class Template {
 public:
  // Errors start with `name`.
  Template(std::string_view source, std::string name);

  // `variables` is an object.
  std::string render(nlohmann::json variables) const;

 private:
  std::string name_;
  std::function<void(Variables&, std::string&)> body_;
};

}  // namespace weft::jinja
