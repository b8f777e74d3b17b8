#include "launch/main.h"

#include <malloc.h>

#include <cstdio>

#include "launch/command.h"
#include "layouts/text.h"
#include "models/builtin.h"
#include "runtime/cluster/relaunch.h"
#include "runtime/device/discovery.h"
#include "runtime/train/settings.h"

namespace weft {
namespace {

// Outside a launcher, starts a rank for each place of the mesh, or else for each GPU.
void start_ranks_if_needed(const Settings& settings, int argc, char** argv) {
  constexpr int kMostLocalRanks = 256;
  if (Cluster::launched()) return;
  const int ranks = settings.mesh                          ? settings.mesh->size()
                    : settings.device == DeviceChoice::cpu ? 1
                                                           : count_gpus();
  if (ranks > kMostLocalRanks) {
    refuse(
        "the mesh has {} devices, and weft starts at most {} ranks on one host. Use mpirun or "
        "srun, or look at it with weft plan",
        ranks, kMostLocalRanks);
  }
  if (ranks > 1) relaunch(ranks, {argv, argv + argc});
}

int run_on(Cluster& cluster, int argc, char** argv, std::vector<Model> models) {
  const std::string own_model = models.empty() ? "" : models.front().name;
  for (Model& model : builtin_models()) models.push_back(std::move(model));
  const std::vector<Command> commands = {
      train_command(), eval_command(),  predict_command(), generate_command(), export_command(),
      plan_command(),  bench_command(), doctor_command(),  fetch_command(),    tokenize_command()};

  std::variant<Invocation, int> parsed;
  Settings settings;
  cluster.together([&] {
    parsed = parse_command_line(argc, argv, commands, models, cluster.rank() == 0);
    if (const auto* invocation = std::get_if<Invocation>(&parsed))
      settings = make_settings(invocation->options);
  });
  cluster.require_same("commands",
                       parsed.index() == 0 ? std::get<Invocation>(parsed).command->name : "--help");
  if (const int* status = std::get_if<int>(&parsed)) return *status;
  auto& invocation = std::get<Invocation>(parsed);
  if (!own_model.empty() && !invocation.has("--from"))
    invocation.options.values.emplace("model", own_model);
  cluster.set_timeout(settings.timeout);
  if (invocation.command->on_mesh) start_ranks_if_needed(settings, argc, argv);
  return invocation.command->run(cluster, invocation);
}

}  // namespace

int run_command(int argc, char** argv, std::vector<Model> models) {
  std::setvbuf(stdout, nullptr, _IOLBF, BUFSIZ);
  // Compiling frees millions of small vectors. Merging them late, out of cache, takes a tenth
  // longer.
  mallopt(M_MXFAST, 0);
  try {
    Cluster cluster;
    try {
      return run_on(cluster, argc, argv, std::move(models));
    } catch (const std::exception& error) {
      return cluster.report(error);
    }
  } catch (const std::exception& error) {
    std::fprintf(stderr, "weft: error: %s\n", error.what());
    return dynamic_cast<const InputError*>(&error) != nullptr ? 2 : 1;
  }
}

}  // namespace weft
