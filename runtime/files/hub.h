// Models by name from the Hugging Face Hub, into the cache that its own libraries use.
#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <string>
#include <string_view>

namespace weft {

struct HubSettings {
  std::string endpoint = "https://huggingface.co";
  std::filesystem::path cache;
  std::string token;
  bool offline = false;
  int patience_seconds = 30;
};

// From HF_ENDPOINT, HF_HOME, HF_HUB_CACHE, HF_TOKEN, HF_HUB_OFFLINE and their kin.
HubSettings hub_settings_from_environment();

// Whether `text` has the form ORG/NAME and no such path exists.
bool names_hub_model(const std::string& text);

// Each includes those before it.
enum class HubFiles : uint8_t {
  tokenizer,    // With its chat template, and the two configs if the model has them.
  description,  // config.json must be there.
  weights,
};

struct HubRevision {
  std::string name;
  std::string commit;
  // Why the Hub could not be asked, so that the commit is the cache's. Empty if it answered.
  std::string unreachable;
};

// The newest commit of a model. It is a step of its own so that all nodes can fetch the same one.
HubRevision find_revision(const std::string& name, const HubSettings& hub);

using SnapshotCheck = std::function<void(const std::filesystem::path&)>;

// Downloads what the cache lacks, and gives the snapshot's folder. Several processes may call it at
// once, and one of them downloads each file. `check` sees the folder before any weights are
// fetched, and may throw.
std::filesystem::path fetch_model(const HubRevision& revision, HubFiles which,
                                  const HubSettings& hub, const SnapshotCheck& check = {});

}  // namespace weft
