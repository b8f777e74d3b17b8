// The names in a run's folder, besides those of its checkpoints.
#pragma once

#include <filesystem>
#include <optional>

namespace weft {

constexpr const char* kSettingsName = "settings.txtpb";  // With --config, it repeats the run.
constexpr const char* kMetricsName = "metrics.jsonl";
constexpr const char* kSummaryName = "summary.json";
constexpr const char* kRestartsName = "restarts.jsonl";
constexpr const char* kLastWordsName = ".ended";  // Why the last job ended early.

// The run that `path` is, or is a checkpoint of.
std::optional<std::filesystem::path> run_folder_of(const std::filesystem::path& path);

}  // namespace weft
