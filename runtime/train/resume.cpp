#include "runtime/train/resume.h"

#include "runtime/job/graphs.h"
#include "runtime/job/provenance.h"
#include "runtime/job/weights.h"
#include "runtime/weights/load.h"

namespace weft {
namespace {

void require_same_run(const Checkpoint& checkpoint, const Job& job, const DataInfo& data) {
  const Options before = parse_options(checkpoint.state().settings, checkpoint.folder().string());
  const Options now = parse_options(job.saved_settings(), "the settings");
  Names differences;
  // The last three decide which examples come next.
  for (const char* name : {"model", "optimizer", "batch", "seed", "no-shuffle"}) {
    if (before.get(name) == now.get(name)) continue;
    differences.push_back(
        fmt::format("--{} was {} and is now {}", name, before.get(name), now.get(name)));
  }
  const std::string task = before.has("task")
                               ? before.get("task")
                               : builtin_tasks()[static_cast<int>(job.model().objective)].name;
  if (task != job.task().name)
    differences.push_back(fmt::format("--task was {} and is now {}", task, job.task().name));
  const Adapters had = adapters_in(checkpoint.state().notes), has = adapters_of(job.settings());
  if (had.rank != has.rank) {
    differences.push_back(fmt::format("--lora was {} and is now {}", had.rank, has.rank));
  } else if (had.alpha != has.alpha) {
    differences.push_back(fmt::format("--lora-alpha was {} and is now {}", had.alpha, has.alpha));
  }
  // A parameter that was frozen has no state to go on from.
  for (const std::string& scope : before.get_all("freeze")) {
    if (!any_covers(now.get_all("freeze"), scope))
      differences.push_back(fmt::format("{} was frozen", scope));
  }
  const auto has_momentum = [](const Options& options) {
    return options.get("optimizer") == "sgd" && make_settings(options).optimizer.momentum != 0;
  };
  if (differences.empty() && has_momentum(now) && !has_momentum(before))
    differences.push_back(fmt::format("--momentum was 0 and is now {}", now.get("momentum")));
  for (const auto& [key, value] : now.sizes) {
    const auto old = before.sizes.find(key);
    if (old == before.sizes.end() || old->second == value) continue;
    differences.push_back(fmt::format("{} was {} and is now {}", key, old->second, value));
  }
  const std::string fingerprint = state_for(data).data_fingerprint;
  if (checkpoint.state().data_fingerprint != fingerprint) {
    differences.push_back(fmt::format(
        "the data was {} (fingerprint {}) and is now {} (fingerprint {})", before.get("data"),
        checkpoint.state().data_fingerprint, now.get("data"), fingerprint));
  }
  if (differences.empty()) return;
  refuse(
      "cannot resume {}:\n  {}\nTo start another run from its weights, use --init and another "
      "--out",
      job.settings().out, join(differences, "\n  "));
}

}  // namespace

std::optional<RunState> resume(Cluster& cluster, const Job& job, const DataInfo& data,
                               Engine& engine) {
  const auto checkpoint =
      use_newest_checkpoint(cluster, job.settings().out, [&](const Checkpoint& saved) {
        require_same_run(saved, job, data);
        load_state(saved, engine, naming_for(job));
      });
  return checkpoint ? std::optional(checkpoint->state()) : std::nullopt;
}

}  // namespace weft
