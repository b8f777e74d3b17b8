#include "launch/own_ranks.h"

#include "launch/supervisor/hosts.h"
#include "launch/supervisor/supervisor.h"
#include "layouts/messages.h"
#include "runtime/cluster/launcher.h"
#include "runtime/cluster/relaunch.h"
#include "runtime/device/discovery.h"

namespace weft {
namespace {

int usable_gpus(const Settings& settings) {
  return settings.device == DeviceChoice::cpu ? 0 : count_gpus();
}

// How many ranks to start when no launcher has: one for each place of the mesh, or else for each
// GPU.
int ranks_to_start(const Settings& settings) {
  if (settings.mesh) return settings.mesh->size();
  const int gpus = usable_gpus(settings);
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

std::vector<Host> hosts_in(const Invocation& invocation) {
  if (invocation.has("--hosts") && invocation.has("--hostfile"))
    refuse("give --hosts or --hostfile, not both");
  if (invocation.has("--hosts")) return parse_hosts(invocation.get("--hosts"));
  if (invocation.has("--hostfile")) return read_hostfile(invocation.get("--hostfile"));
  return {};
}

}  // namespace

std::vector<Argument> host_arguments() {
  return {{"--hosts", "a:8,b:8", "Start the ranks on these hosts, over ssh; so many on each"},
          {"--hostfile", "FILE", "The same from a file, with lines like 'a slots=8'"}};
}

void start_ranks_if_needed(const Invocation& invocation, const Settings& settings,
                           const Names& argv) {
  if (std::getenv(kProbeVariable) != nullptr) {
    tell_watcher(News::gpus, std::to_string(usable_gpus(settings)));
    std::_Exit(0);
  }
  if (is_watched()) return;
  Supervision supervision{
      .argv = argv,
      .hosts = hosts_in(invocation),
      .restarts = parse_count(invocation.get("--restarts", "0"), "--restarts", 0, INT32_MAX)};
  if (Cluster::launched()) {
    const Launcher launcher = find_launcher();
    if (!supervision.hosts.empty())
      refuse("with --hosts or --hostfile weft starts its own ranks. Run it without {}",
             launcher.name);
    if (supervision.restarts > 0 && launcher.rank == 0) {
      fmt::print(stderr, "weft: warning: --restarts has no effect, since {} started the ranks\n",
                 launcher.name);
    }
    return;
  }
  if (supervision.hosts.empty()) {
    const int ranks = std::max(ranks_to_start(settings), 1);
    if (ranks > kMostRanksOnAHost) {
      refuse(
          "the mesh has {} devices, and weft starts at most {} ranks on one host. Use --hosts, "
          "mpirun or srun, or look at it with weft plan",
          ranks, kMostRanksOnAHost);
    }
    if (supervision.restarts == 0 && ranks == 1) return;
    if (supervision.restarts == 0) relaunch(ranks, argv);
    supervision.local_ranks = ranks;
  }
  std::_Exit(supervise(supervision, settings));
}

}  // namespace weft
