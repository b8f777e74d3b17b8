#include "launch/commands/startup.h"

#include "runtime/engine/shortage.h"
#include "runtime/files/hub_cache.h"
#include "runtime/plan/hardware.h"
#include "runtime/plan/search.h"
#include "runtime/plan/strategies.h"

namespace weft {
namespace {

// The variables, which must be the same on all ranks.
std::string variables_of(const Programs& programs) {
  std::string text;
  for (const StateLayout::Entry& entry : programs.state().entries()) {
    text += fmt::format("{} {}\n", entry.variable.name, to_string(entry.variable.shape));
  }
  return text;
}

// The collectives, which must be the same on all ranks of a stage or else deadlock.
std::string collectives_of(const Programs& programs) {
  std::string text;
  for (int p = 0; p < programs.size(); ++p) {
    const Program& program = programs[p].program;
    for (const Instruction& instruction : program.instructions) {
      const auto* collective = std::get_if<Collective>(&instruction.work);
      if (collective == nullptr || collective->parts[0].continues) continue;
      const Group& group = program.groups[collective->group];
      // A rank sends no empty message to the next stage.
      if (group.spans_stages && collective->kind == CollectiveKind::exchange) continue;
      text +=
          fmt::format("{} over {} of {} and {} more\n", name_of(collective->kind), join(group.axes),
                      collective->parts[0].tensor, collective->parts.size() - 1);
    }
  }
  return text;
}

Programs compile_everywhere(Cluster& cluster, const Device& device, const Job& job,
                            const std::function<Programs(const Target&)>& make) {
  std::optional<Programs> programs;
  cluster.together(
      [&] { programs = make(job.target(cluster.size(), cluster.rank(), device.backend())); });
  const Mesh& mesh = programs->target().rules.mesh();
  const Pipeline& pipeline = programs->pipeline();
  if (pipeline.stages == 1) {
    cluster.require_same("programs", variables_of(*programs) + collectives_of(*programs));
    return std::move(*programs);
  }
  cluster.require_same("programs", variables_of(*programs));
  const Names all =
      cluster.all_gather(std::to_string(std::hash<std::string>()(collectives_of(*programs))));
  const int first = mesh.group(cluster.rank(), ~pipeline.axes)[0];
  cluster.together([&] {
    if (all[first] == all[cluster.rank()]) return;
    refuse("ranks {} and {} are in one stage, but have different programs", first, cluster.rank());
  });
  return std::move(*programs);
}

Hardware hardware_to_search(Cluster& cluster, const Device& device, const Job& job) {
  Hardware running = hardware_like(cluster, device);
  if (job.settings().cluster.empty()) return running;
  Hardware described = find_hardware(job.settings().cluster);
  if (described.devices() != cluster.size() || described.backend != running.backend) {
    refuse("the cluster {} has {} {} devices, but this job runs on {} {} devices",
           job.settings().cluster, described.devices(), name_of(described.backend), cluster.size(),
           name_of(running.backend));
  }
  described.device.memory_bytes =
      std::min(described.device.memory_bytes, running.device.memory_bytes);
  return described;
}

// Turns "auto" or the name of a strategy into rules. Rank 0 searches, and all ranks take its
// choice.
void resolve_layout(Cluster& cluster, const Device& device, Job& job, std::FILE* log) {
  cluster.together([&] { spell_out_strategy(job, cluster.size()); });
  if (job.settings().layout != "auto") return;
  const Hardware hardware = hardware_to_search(cluster, device, job);
  cluster.together([&] {
    if (cluster.rank() != 0) return;
    const std::vector<Choice> choices = search_layouts(job, hardware);
    fmt::print(log, "{}", describe(choices));
    choices.front().apply_to(job);
  });
  for (const char* option : {"mesh", "layout", "micro-batches", "pipeline-chunks", "recompute"})
    job.set(option, cluster.broadcast(job.options().get(option)));
}

void refuse_unless_it_fits(Cluster& cluster, const Device& device, const Job& job,
                           const Programs& programs) {
  const std::optional<std::string> shortage = find_shortage(cluster, device, programs);
  if (!shortage) return;
  const Hardware hardware = hardware_to_search(cluster, device, job);
  std::string remedy;
  try {
    if (cluster.rank() == 0)
      remedy = "This would fit: " + to_string(search_layouts(job, hardware).front());
  } catch (const InputError& nothing_fits) {
    remedy = fmt::format("Also, {}", nothing_fits.what());
  }
  refuse("{}.\n{}", *shortage, cluster.broadcast(remedy));
}

}  // namespace

Job agree_on_job(Cluster& cluster, const std::function<Job()>& make) {
  std::optional<Job> job;
  cluster.together([&] {
    job = make();
    job->target(cluster.size(), cluster.rank(), kernels::Backend::cpu);
  });
  Options shared = job->options();
  // Hosts may keep the same files in different places, and have different CPUs.
  for (const char* name : {"data", "tokenizer", "caffe", "threads"}) shared.values.erase(name);
  if (shared.has("init")) shared.values["init"] = without_cache_folder(shared.get("init"));
  cluster.require_same("settings", to_text(shared));
  // A host's first rank reads for all of its ranks, so another's --data would be ignored.
  const std::string loaded =
      cluster.all_gather(job->settings().data)[cluster.rank() - cluster.local_rank()];
  cluster.together([&] {
    if (job->settings().data == loaded) return;
    refuse("the ranks of a host need the same data, but this one has --data {} and the first {}",
           job->settings().data, loaded);
  });
  cluster.set_timeout(job->settings().timeout);
  return std::move(*job);
}

Job job_from_weights(Cluster& cluster, const Invocation& invocation) {
  return agree_on_job(cluster, [&] {
    return Job::from_weights(*invocation.catalog, invocation.get("--from"), invocation.options);
  });
}

std::unique_ptr<Device> open_and_show(Cluster& cluster, const Settings& settings, std::FILE* log) {
  OpenedDevice opened = open_device(cluster, settings.device, settings.threads);
  if (cluster.rank() == 0) fmt::print(log, "{}\n", join(opened.lines, "\n"));
  return std::move(opened.device);
}

Programs compile_for_training(Cluster& cluster, const Device& device, Job& job, std::FILE* log) {
  resolve_layout(cluster, device, job, log);
  Programs programs = compile_everywhere(
      cluster, device, job, [&](const Target& target) { return training_programs(job, target); });
  refuse_unless_it_fits(cluster, device, job, programs);
  if (cluster.rank() == 0) {
    const Rules& rules = programs.target().rules;
    fmt::print(log, "{}: {} parameters, mesh {}, layout {}, {} on each device\n", job.model().name,
               format_count(programs.state().parameters()), to_string(rules.mesh()),
               to_string(rules), format_bytes(programs.footprint(cluster.local_size()).total()));
  }
  return programs;
}

Programs compile_laid_out(Cluster& cluster, const Device& device, const Job& job,
                          const std::function<Programs(const Job&, const Target&)>& make) {
  Job laid_out = job;
  resolve_layout(cluster, device, laid_out, stderr);
  return compile_everywhere(cluster, device, laid_out,
                            [&](const Target& target) { return make(laid_out, target); });
}

Programs compile_alone(Cluster& cluster, const Device& device, const Job& job,
                       std::unique_ptr<Graph> (*build)(const Job&, const Target&)) {
  return compile_laid_out(cluster, device, job, [&](const Job& laid_out, const Target& target) {
    Programs programs(target);
    programs.add(*build(laid_out, target));
    programs.complete(job.settings().seed);
    return programs;
  });
}

}  // namespace weft
