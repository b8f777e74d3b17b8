// Reading the sections of a tokenizer.json. In all of these, `name` is the file's, for errors.
#pragma once

#include <nlohmann/json.hpp>
#include <string>
#include <string_view>
#include <vector>

namespace weft {

// Takes null as absent, as the files do.
template <class T>
T field_or(const nlohmann::json& object, const char* key, T otherwise) {
  const auto found = object.find(key);
  return found == object.end() || found->is_null() ? otherwise : found->get<T>();
}

// Null if the file lacks it.
const nlohmann::json& section_of(const nlohmann::json& file, const char* key);

// "none" for a section that is null.
std::string step_type(const nlohmann::json& step);

// A section is null, one step, or a Sequence that holds more under the key `list`.
std::vector<nlohmann::json> steps_of(const nlohmann::json& section, const char* list);

int32_t checked_token_id(const nlohmann::json& id, const std::string& name);

// The plain text that a Replace step looks for.
std::string replaced_text(const nlohmann::json& step, const std::string& name);

// What Llama 2's vocabulary writes for a space.
inline constexpr const char* kSpaceMark = "\u2581";

// Before which pieces of a text a Metaspace step puts that mark: "always", "first" or "never".
std::string prepend_scheme_of(const nlohmann::json& step, const std::string& name);

[[noreturn]] void refuse_tokenizer(const std::string& name, std::string_view what,
                                   std::string_view value);

}  // namespace weft
