#include "launch/main.h"

#include <malloc.h>

#include <cstdio>

#include "launch/command.h"
#include "launch/named_models.h"
#include "launch/task.h"
#include "layouts/messages.h"
#include "models/builtin.h"
#include "runtime/cluster/launcher.h"
#include "runtime/cluster/relaunch.h"
#include "runtime/cluster/stop_requests.h"
#include "runtime/device/discovery.h"
#include "runtime/settings/settings.h"

namespace weft {
namespace {

// How many ranks to start when no launcher has: one for each place of the mesh, or else for each
// GPU.
int ranks_to_start(const Settings& settings) {
  if (settings.mesh) return settings.mesh->size();
  const int gpus = settings.device == DeviceChoice::cpu ? 0 : count_gpus();
  // Whoever says `mpirun -np 1` means one rank. Under `srun --pty` the one task is the shell.
  const Launcher launcher = find_launcher();
  const bool counted =
      launcher.kind == Launcher::Kind::open_mpi || launcher.kind == Launcher::Kind::hydra;
  if (!counted || gpus <= 1) return gpus;
  fmt::print(stderr,
             "weft: note: {} started one rank, which takes one of the {} GPUs. To use them all, "
             "add --mesh all:{} or run weft without it.\n",
             launcher.name, gpus, gpus);
  return 1;
}

void start_ranks_if_needed(const Settings& settings, int argc, char** argv) {
  constexpr int kMostLocalRanks = 256;
  if (Cluster::launched()) return;
  const int ranks = ranks_to_start(settings);
  if (ranks > kMostLocalRanks) {
    refuse(
        "the mesh has {} devices, and weft starts at most {} ranks on one host. Use mpirun or "
        "srun, or look at it with weft plan",
        ranks, kMostLocalRanks);
  }
  if (ranks > 1) relaunch(ranks, {argv, argv + argc});
}

// The command line is read before the ranks join, so that --timeout covers the joining. A mistake
// in it is reported afterwards, when the ranks can agree on one message.
class Request {
 public:
  Request(int argc, char** argv, Catalog own) : argc_(argc), argv_(argv), catalog_(std::move(own)) {
    if (!catalog_.models.empty()) own_model_ = catalog_.models.front().name;
    catalog_.own_models = catalog_.models.size();
    for (Model& model : builtin_models()) catalog_.models.push_back(std::move(model));
    try {
      parsed_ = parse_command_line(argc, argv, commands_, catalog_, find_launcher().rank == 0);
      if (const auto* invocation = std::get_if<Invocation>(&parsed_))
        settings_ = make_settings(invocation->options);
    } catch (const std::exception&) {
      mistake_ = std::current_exception();
    }
  }

  double timeout() const { return settings_.timeout; }

  int run_on(Cluster& cluster) {
    cluster.together([&] {
      if (mistake_) std::rethrow_exception(mistake_);
    });
    auto* invocation = std::get_if<Invocation>(&parsed_);
    cluster.require_same("commands", invocation != nullptr ? invocation->command->name : "--help");
    if (invocation == nullptr) return std::get<int>(parsed_);
    if (!own_model_.empty() && !invocation->has("--from"))
      invocation->options.values.emplace("model", own_model_);
    if (invocation->command->on_mesh) start_ranks_if_needed(settings_, argc_, argv_);
    fetch_named_models(cluster, *invocation);
    return invocation->command->run(cluster, *invocation);
  }

 private:
  int argc_;
  char** argv_;
  Catalog catalog_;
  std::string own_model_;
  const std::vector<Command> commands_ = {
      train_command(), eval_command(),  predict_command(), generate_command(), export_command(),
      plan_command(),  bench_command(), doctor_command(),  fetch_command(),    tokenize_command()};
  std::variant<Invocation, int> parsed_;
  Settings settings_ = make_settings({});
  std::exception_ptr mistake_;
};

}  // namespace

int run_command(int argc, char** argv, std::vector<Model> models) {
  return run_command(argc, argv, std::move(models), {});
}

int run_command(int argc, char** argv, std::vector<Model> models, std::vector<Task> tasks,
                std::map<std::string, UpdateFunction> optimizers) {
  std::setvbuf(stdout, nullptr, _IOLBF, BUFSIZ);
  // Compiling frees millions of small vectors. Merging them late, out of cache, takes a tenth
  // longer.
  mallopt(M_MXFAST, 0);
  try {
    Request request(argc, argv, {std::move(models), std::move(tasks), std::move(optimizers)});
    Cluster cluster(request.timeout());
    try {
      const int status = request.run_on(cluster);
      return status == kStoppedStatus ? cluster.end_with(status) : status;
    } catch (const std::exception& error) {
      return cluster.report(error);
    }
  } catch (const std::exception& error) {
    std::fprintf(stderr, "weft: error: %s\n", error.what());
    return dynamic_cast<const InputError*>(&error) != nullptr ? 2 : 1;
  }
}

}  // namespace weft
