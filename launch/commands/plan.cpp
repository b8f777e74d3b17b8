// weft plan
#include <cmath>

#include "launch/commands/json_line.h"
#include "launch/commands/startup.h"
#include "runtime/cluster/resources.h"
#include "runtime/job/data.h"
#include "runtime/job/graphs.h"
#include "runtime/plan/account.h"
#include "runtime/plan/measure.h"
#include "runtime/plan/search.h"
#include "runtime/plan/strategies.h"
#include "runtime/plan/traffic.h"

namespace weft {
namespace {

// Without --cluster: this machine's GPUs as H100s, or else its CPU with a rank for each of the
// mesh.
Hardware hardware_for(const Settings& settings) {
  if (!settings.cluster.empty()) return find_hardware(settings.cluster);
  const int gpus = settings.device == DeviceChoice::cpu ? 0 : count_gpus();
  const int ranks = settings.mesh ? settings.mesh->size() : std::max(gpus, 1);
  if (gpus > 0 || settings.device == DeviceChoice::cuda)
    return find_hardware(fmt::format("h100:{}", ranks));
  Hardware hardware = find_hardware(fmt::format("cpu:{}", ranks));
  hardware.device.memory_bytes = static_cast<double>(available_memory()) / ranks;
  return hardware;
}

// Replaces the preset's rates by those of one rank of this machine.
void measure_this_cpu(Cluster& cluster, const Settings& settings, Hardware& hardware) {
  const int threads = settings.threads > 0
                          ? settings.threads
                          : std::max(cluster.default_threads() / hardware.devices(), 1);
  const DeviceRates rates =
      measure_hardware(cluster, *open_device(cluster, DeviceChoice::cpu, threads).device).device;
  hardware.inside_node.bandwidth *= rates.memory_bandwidth / hardware.device.memory_bandwidth;
  const double memory = hardware.device.memory_bytes;
  hardware.device = rates;
  hardware.device.memory_bytes = memory;
}

Json to_json(const Account& account, const Job& job, const std::vector<Choice>& choices) {
  const Rules& rules = account.programs().target().rules;
  const Footprint& memory = account.fullest();
  const std::optional<double> share = account.peak_share();
  Json json = {{"mesh", to_string(rules.mesh())},
               {"layout", to_string(rules)},
               {"micro_batches", job.settings().micro_batches},
               {"recompute", job.settings().recompute},
               {"parameters", account.programs().state().parameters()},
               {"memory_bytes", memory.total()},
               {"parameter_bytes", memory.parameters},
               {"optimizer_bytes", memory.optimizer},
               {"activation_bytes", memory.arena},
               {"fits", account.fits()},
               {"step_ms", 1e3 * account.step().seconds},
               {"strategy", name_strategy(rules, account.programs().pipeline())},
               {"items_per_second", account.items_per_second()},
               {"peak_share", share ? Json(*share) : Json()},
               {"wire_bytes", account.wire_bytes()},
               {"exposed_communication_ms", 1e3 * account.step().exposed_seconds},
               {"communication_ms", 1e3 * account.step().communication_seconds},
               {"pipeline_chunks", job.settings().pipeline_chunks},
               {"pipeline_idle", account.pipeline_idle()},
               {"launches", Json::array()},
               {"collectives", Json::array()}};
  for (const LaunchGroup& group : account.launches()) {
    json["launches"].push_back({{"kind", name_of(group.kind)},
                                {"origin", group.origin},
                                {"pass", name_of(group.phase)},
                                {"count", group.count},
                                {"flops", std::llround(group.each.flops)},
                                {"bytes", std::llround(group.each.bytes)}});
  }
  const Program& program = account.programs()[kTrainingProgram].program;
  for (const Traffic& traffic : traffic_of(program)) {
    const auto& collective = std::get<Collective>(traffic.instruction->work);
    json["collectives"].push_back({{"kind", name_of(collective.kind)},
                                   {"axes", program.groups[collective.group].axes},
                                   {"elements", traffic.elements},
                                   {"tensor", traffic.part->tensor},
                                   {"type", name_of(traffic.part->input.type)},
                                   {"pass", name_of(traffic.instruction->phase)},
                                   {"count", traffic.count}});
  }
  for (const Choice& choice : choices) {
    json["choices"].push_back({{"options", to_string(choice)},
                               {"step_ms", 1e3 * choice.seconds},
                               {"memory_bytes", static_cast<int64_t>(choice.memory_bytes)}});
  }
  return json;
}

int run_plan(Cluster& cluster, const Invocation& invocation) {
  Job job = Job::for_training(*invocation.catalog, invocation.options);
  const Settings& settings = job.settings();
  const bool prints_listing = invocation.has("--graph") || invocation.has("--program");
  if (prints_listing && invocation.has("--json"))
    refuse("--graph and --program have no --json form");
  if (std::error_code ignored; !job.task().sizes.empty() && !settings.data.empty()) {
    if (std::filesystem::exists(settings.data, ignored)) {
      const DataInfo data = open_dataset(job, job.data_request())->info();
      job.take_sizes_from(data);
      job.take_rows_from(data);
    } else if (cluster.rank() == 0) {
      Names sizes;
      for (const auto& entry : job.task().sizes)
        sizes.push_back(fmt::format("{}={}", entry.first, job.sizes().real(entry.first)));
      fmt::print(stderr, "note: {} is not here, so it is taken to have {}\n", settings.data,
                 join(sizes));
    }
  }
  Hardware hardware = hardware_for(settings);
  if (settings.mesh && settings.mesh->size() != hardware.devices()) {
    refuse("the mesh {} has {} devices, but the cluster {} has {}", to_string(*settings.mesh),
           settings.mesh->size(), settings.cluster, hardware.devices());
  }
  spell_out_strategy(job, hardware.devices());
  std::vector<Choice> choices;
  if (settings.layout == "auto") {
    choices = search_layouts(job, hardware);
    choices.front().apply_to(job);
  }
  if (prints_listing) {
    const auto rank = static_cast<int>(
        parse_count(invocation.get("--program", "0"), "--program", 0, hardware.devices() - 1));
    const Target target = job.target(hardware.devices(), rank, hardware.backend);
    const Programs programs = training_programs(job, target);
    if (cluster.rank() != 0) return 0;
    if (invocation.has("--graph")) fmt::print("{}", to_string(*training_graph(job, target)));
    if (invocation.has("--program"))
      fmt::print("{}", to_string(programs[kTrainingProgram].program));
    return 0;
  }
  if (settings.cluster.empty() && hardware.backend == kernels::Backend::cpu)
    measure_this_cpu(cluster, settings, hardware);
  const Account account(job, hardware);
  if (cluster.rank() != 0) return 0;
  if (invocation.has("--json")) {
    print_json(to_json(account, job, choices));
  } else {
    fmt::print("{}{}{}", account.text(), choices.empty() ? "" : "\n", describe(choices));
  }
  return 0;
}

}  // namespace

Command plan_command() {
  return {.name = "plan",
          .summary = "Says what a run would do and cost, without the hardware or the data",
          .examples =
              {"plan --model gpt2-xl --cluster h100:2x8 --batch 128 --precision bf16 --layout auto",
               "plan --model mlp --mesh rows:2,cols:2 --layout batch:rows,hidden1:cols --json"},
          .takes = OptionKind::training,
          .arguments = {{"--json", "", "Print one JSON object"},
                        {"--graph", "", "Print the graph of a step instead"},
                        {"--program", "RANK", "Print that rank's program instead"}},
          .reads_weights = false,
          .run = run_plan};
}

}  // namespace weft
