#include "launch/named_models.h"

#include <set>

#include "runtime/checkpoint/checkpoint.h"
#include "runtime/checkpoint/run_folder.h"
#include "runtime/files/hub.h"
#include "runtime/files/hub_cache.h"
#include "runtime/job/hugging_face.h"

namespace weft {
namespace {

// Rank 0 decides whether the value is a name, and which commit all nodes get. The others may wait
// for hours, which the watchdog allows before the first step.
void fetch_if_named(Cluster& cluster, std::string* value, HubFiles which,
                    const SnapshotCheck& check = {}) {
  const bool is_name = cluster.rank() == 0 && value != nullptr && names_hub_model(*value);
  HubRevision revision{cluster.broadcast(is_name ? *value : "")};
  if (revision.name.empty()) return;
  cluster.together([&] {
    if (is_name) revision = find_revision(revision.name, hub_settings_from_environment());
  });
  revision.commit = cluster.broadcast(revision.commit);
  revision.unreachable = cluster.broadcast(revision.unreachable);
  std::string folder;
  cluster.together([&] {
    if (cluster.local_rank() == 0)
      folder = fetch_model(revision, which, hub_settings_from_environment(), check);
  });
  folder = cluster.all_gather(folder)[cluster.rank() - cluster.local_rank()];
  if (value != nullptr && *value == revision.name) *value = folder;
}

// A resumed run keeps the commit that it began with, and needs no network. What looks like a name
// may also be a folder that has since been deleted. Gives the options that are not to be fetched.
std::set<std::string> keep_resumed_models(Options& options) {
  std::set<std::string> kept;
  const std::filesystem::path out = options.get("out");
  if (options.get("resume") != "true" || out.empty() || list_checkpoints(out).empty()) return kept;
  for (const char* option : {"init", "tokenizer"}) {
    const std::string name = options.get(option);
    if (!names_hub_model(name) || !run_folder_of(out)) continue;
    const std::string saved = read_options(out / kSettingsName).get(option);
    if (without_cache_folder(saved).starts_with(CachedModel("", name).snapshot("").string())) {
      options.values[option] = saved;
    } else if (saved.ends_with("/" + name)) {
      kept.insert(option);
    }
  }
  return kept;
}

}  // namespace

void fetch_named_models(Cluster& cluster, Invocation& invocation) {
  std::set<std::string> kept;
  cluster.together([&] { kept = keep_resumed_models(invocation.options); });
  const auto option = [&](const char* name) {
    const bool fetches = invocation.options.has(name) && !kept.contains(name);
    return fetches ? &invocation.options.values[name] : nullptr;
  };
  const auto argument = [&](const char* name) {
    return invocation.has(name) ? &invocation.arguments[name].back() : nullptr;
  };
  const HubFiles model =
      invocation.command->reads_weights ? HubFiles::weights : HubFiles::description;
  // An architecture that weft lacks is refused before its gigabytes are downloaded.
  const SnapshotCheck check = [&](const std::filesystem::path& folder) {
    const Catalog& catalog = *invocation.catalog;
    const std::string* wanted = option("model");
    read_config(folder / "config.json", catalog.models,
                wanted != nullptr ? &catalog.model(*wanted) : nullptr,
                invocation.options.get("task"));
  };
  fetch_if_named(cluster, option("tokenizer"), HubFiles::tokenizer);
  fetch_if_named(cluster, argument("--tokenizer"), HubFiles::tokenizer);
  fetch_if_named(cluster, option("init"), model, check);
  fetch_if_named(cluster, argument("--from"), model, check);
}

}  // namespace weft
