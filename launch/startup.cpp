#include "launch/startup.h"

#include "runtime/train/stepper.h"

namespace weft {
namespace {

// The collectives, which must be the same on all ranks or else deadlock.
std::string skeleton_of(const Programs& programs) {
  std::string text;
  for (const StateLayout::Entry& entry : programs.state().entries()) {
    text += fmt::format("{} {}\n", entry.variable.name, to_string(entry.variable.shape));
  }
  for (int p = 0; p < programs.size(); ++p) {
    const Program& program = programs[p].program;
    for (const Instruction& instruction : program.instructions) {
      if (const auto* collective = std::get_if<Collective>(&instruction.work)) {
        text += fmt::format("{} over {} of {} and {} more\n", name_of(collective->kind),
                            join(program.groups[collective->group].axes),
                            collective->parts[0].tensor, collective->parts.size() - 1);
      }
    }
  }
  return text;
}

Programs compile_everywhere(Cluster& cluster, const Device& device, const Job& job,
                            const std::function<Programs(const Target&)>& make) {
  std::optional<Programs> programs;
  cluster.together(
      [&] { programs = make(job.target(cluster.size(), cluster.rank(), device.backend())); });
  cluster.require_same("programs", skeleton_of(*programs));
  return std::move(*programs);
}

}  // namespace

Job agree_on_job(Cluster& cluster, const std::function<Job()>& make) {
  std::optional<Job> job;
  cluster.together([&] {
    job = make();
    if (job->settings().layout != "auto")
      job->target(cluster.size(), cluster.rank(), kernels::Backend::cpu);
  });
  Options shared = job->options();
  // Hosts may keep the same files in different places, and have different CPUs.
  for (const char* name : {"data", "tokenizer", "threads"}) shared.values.erase(name);
  cluster.require_same("settings", to_text(shared));
  cluster.set_timeout(job->settings().timeout);
  return std::move(*job);
}

Job job_from_weights(Cluster& cluster, const Invocation& invocation) {
  return agree_on_job(cluster, [&] {
    return Job::from_weights(*invocation.models, invocation.get("--from"), invocation.options);
  });
}

std::unique_ptr<Device> open_and_show(Cluster& cluster, const Settings& settings, std::FILE* log) {
  OpenedDevice opened = open_device(cluster, settings.device, settings.threads);
  if (cluster.rank() == 0) fmt::print(log, "{}\n", join(opened.lines, "\n"));
  return std::move(opened.device);
}

Programs compile_for_training(Cluster& cluster, const Device& device, Job& job, std::FILE* log) {
  Programs programs = compile_everywhere(
      cluster, device, job, [&](const Target& target) { return training_programs(job, target); });
  if (cluster.rank() == 0) {
    const Rules& rules = programs.target().rules;
    fmt::print(log, "{}: {} parameters, mesh {}, layout {}, {} on each device\n", job.model().name,
               format_count(programs.state().parameters()), to_string(rules.mesh()),
               to_string(rules), format_bytes(programs.footprint().total()));
  }
  return programs;
}

Programs compile_alone(Cluster& cluster, const Device& device, const Job& job,
                       std::unique_ptr<Graph> (*build)(const Job&, const Target&)) {
  return compile_everywhere(cluster, device, job, [&](const Target& target) {
    Programs programs(target);
    programs.add(*build(job, target));
    programs.complete(job.settings().seed);
    return programs;
  });
}

}  // namespace weft
