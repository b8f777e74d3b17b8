// The one place that parses JSON from files, within limits and with errors that name the file.
// Include <nlohmann/json.hpp> to use the result.
#pragma once

#include <cstdint>
#include <filesystem>
#include <nlohmann/json_fwd.hpp>
#include <string_view>

namespace weft {

inline constexpr int64_t kMaxJsonBytes = 100'000'000;
inline constexpr int kMaxJsonDepth = 64;
inline constexpr int64_t kMaxJsonValues = 5'000'000;

// Both give an object, and refuse anything else. `name` says where the text came from.
nlohmann::json parse_json(std::string_view text, std::string_view name);
nlohmann::json read_json(const std::filesystem::path& path);

}  // namespace weft
