// The files in which a model folder keeps its tokenizer.
#pragma once

#include <filesystem>
#include <nlohmann/json_fwd.hpp>
#include <optional>

namespace weft {

// The folder's tokenizer.json, or else its vocab.json if it has merges.txt, or else its vocab.txt.
std::optional<std::filesystem::path> find_tokenizer(const std::filesystem::path& folder);

// `path` itself, or the tokenizer in it if it is a folder. Refuses a folder without one.
std::filesystem::path tokenizer_file(const std::filesystem::path& path);

// One of those files, with the ones beside it, in the form of a tokenizer.json.
nlohmann::json read_tokenizer_files(const std::filesystem::path& file);

// An empty object if there is no such file.
nlohmann::json json_if_there(const std::filesystem::path& path);

// The text of a token such as "eos_token", as the settings in the folder name it, or nothing.
std::optional<std::string> named_token(const std::filesystem::path& folder, const char* role);

}  // namespace weft
