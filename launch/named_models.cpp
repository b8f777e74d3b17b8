#include "launch/named_models.h"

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

// A resumed run keeps the commit that it began with, and needs no network.
void keep_resumed_commit(Options& options) {
  const std::filesystem::path out = options.get("out");
  if (options.get("resume") != "true" || out.empty() || list_checkpoints(out).empty()) return;
  for (const char* option : {"init", "tokenizer"}) {
    const std::string name = options.get(option);
    if (!names_hub_model(name) || !run_folder_of(out)) continue;
    const std::string saved = read_options(out / kSettingsName).get(option);
    if (without_cache_folder(saved).starts_with(CachedModel("", name).snapshot("").string()))
      options.values[option] = saved;
  }
}

}  // namespace

void fetch_named_models(Cluster& cluster, Invocation& invocation) {
  const auto option = [&](const char* name) {
    return invocation.options.has(name) ? &invocation.options.values[name] : nullptr;
  };
  const auto argument = [&](const char* name) {
    return invocation.has(name) ? &invocation.arguments[name].back() : nullptr;
  };
  cluster.together([&] { keep_resumed_commit(invocation.options); });
  const HubFiles model =
      invocation.command->reads_weights ? HubFiles::weights : HubFiles::description;
  // An architecture that weft lacks is refused before its gigabytes are downloaded.
  const SnapshotCheck check = [&](const std::filesystem::path& folder) {
    const Catalog& catalog = *invocation.catalog;
    const std::string* wanted = option("model");
    read_config(folder / "config.json", catalog.models,
                wanted != nullptr ? &catalog.model(*wanted) : nullptr);
  };
  fetch_if_named(cluster, option("tokenizer"), HubFiles::tokenizer);
  fetch_if_named(cluster, argument("--tokenizer"), HubFiles::tokenizer);
  fetch_if_named(cluster, option("init"), model, check);
  fetch_if_named(cluster, argument("--from"), model, check);
}

}  // namespace weft
