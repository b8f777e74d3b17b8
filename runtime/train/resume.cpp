#include "runtime/train/resume.h"

#include <cmath>

#include "runtime/data/images/picture_list.h"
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
    if (std::error_code missing;
        !job.settings().skip_bad_examples &&
        exists(std::filesystem::path(job.settings().out) / kPictureListName, missing)) {
      differences.back() += ". If bad pictures were removed or repaired, add --skip-bad-examples";
    }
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

int64_t last_step_of(const Settings& settings, const DataInfo& data) {
  int64_t last = settings.steps.value_or(INT32_MAX);
  if (settings.epochs)
    last = std::min(last, *settings.epochs * ceil_div(data.train_examples, settings.batch));
  return last;
}

std::string describe_rate_jump(const RunState& saved, const Settings& settings,
                               const DataInfo& data) {
  const Settings before = make_settings(parse_options(saved.settings, "the checkpoint"));
  const int64_t old_end = std::max(last_step_of(before, data), saved.step);
  const int64_t new_end = last_step_of(settings, data);
  if (saved.step == 0 || new_end <= saved.step) return "";
  const double last = before.schedule.rate_at(saved.step, old_end);
  const double next = settings.schedule.rate_at(saved.step + 1, new_end);
  // Only these two depend on where the run ends, and have no rate past that.
  const auto has_end = [](const Schedule& schedule) {
    return schedule.kind == Schedule::Kind::cosine || schedule.kind == Schedule::Kind::linear;
  };
  const double expected = saved.step == old_end && has_end(before.schedule)
                              ? last
                              : before.schedule.rate_at(saved.step + 1, old_end);
  if (std::abs(next - expected) <= 0.05 * expected) return "";
  return fmt::format(
      "the learning rate jumps from {:.3g} to {:.3g} at step {}, because {}", last, next,
      saved.step + 1,
      has_end(settings.schedule) && new_end != old_end
          ? fmt::format("the schedule now ends at step {}, and not {}. For no jump, give "
                        "--schedule constant --lr {:.3g}",
                        new_end, old_end, last)
          : "its settings have changed");
}

}  // namespace weft
