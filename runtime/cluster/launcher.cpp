#include "runtime/cluster/launcher.h"

#include <unistd.h>

#include <algorithm>
#include <array>
#include <cstdlib>
#include <string_view>
#include <vector>

#include "layouts/messages.h"
#include "runtime/cluster/linked_mpi.h"
#include "runtime/cluster/resources.h"

namespace weft {
namespace {

using Kind = Launcher::Kind;

// The variables by which a launcher is known, and in which it gives the job's size and the rank.
struct Signs {
  Kind kind;
  const char *name, *marker, *ranks, *rank;
};

// torchrun's hosts keep separate logs, so the first process of each speaks.
constexpr Signs kTorchrun = {Kind::pytorch, "torchrun", "TORCHELASTIC_RUN_ID", "WORLD_SIZE",
                             "LOCAL_RANK"};
constexpr Signs kLikeTorchrun = {Kind::pytorch, "a PyTorch launcher (RANK and WORLD_SIZE are set)",
                                 "RANK", "WORLD_SIZE", "LOCAL_RANK"};

// A launcher inherits the variables of the one around it, so those that can be inside come first.
constexpr std::array<Signs, 7> kLaunchers = {{
    kTorchrun,
    {Kind::open_mpi, "Open MPI's mpirun", "OMPI_COMM_WORLD_SIZE", "OMPI_COMM_WORLD_SIZE",
     "OMPI_COMM_WORLD_RANK"},
    {Kind::hydra, "MPICH's mpiexec (Hydra)", "MPI_LOCALNRANKS", "PMI_SIZE", "PMI_RANK"},
    {Kind::slurm, "srun", "SLURM_STEP_NUM_TASKS", "SLURM_STEP_NUM_TASKS", "SLURM_PROCID"},
    {Kind::pmi, "a PMI launcher such as MPICH's mpiexec", "PMI_SIZE", "PMI_SIZE", "PMI_RANK"},
    {Kind::pmix, "a PMIx launcher", "PMIX_RANK", "PMI_SIZE", "PMIX_RANK"},
    kLikeTorchrun,
}};

bool is_set(const char* variable) { return std::getenv(variable) != nullptr; }

Launcher launcher_of(const Signs& signs) {
  // Only an MPI launcher can leave the size to be found out by joining.
  const int64_t unsaid = signs.kind == Kind::pytorch ? 1 : 0;
  return {signs.kind, signs.name, number_from_environment(signs.ranks, unsaid),
          number_from_environment(signs.rank, 0)};
}

bool can_join(const Launcher& launcher, const LinkedMpi& mpi) {
  switch (launcher.kind) {
    case Kind::pytorch: return false;
    case Kind::open_mpi: return mpi.is_open_mpi();
    case Kind::hydra: return !mpi.is_open_mpi();
    default: return is_set("PMIX_RANK") ? mpi.has_pmix : is_set("PMI_RANK") && !mpi.is_open_mpi();
  }
}

std::string remedy(const Launcher& launcher, const LinkedMpi& mpi) {
  const std::string own = mpi.mpirun.empty() ? "that MPI's mpirun" : mpi.mpirun.string();
  if (launcher.kind == Kind::slurm)
    return fmt::format("Use srun --mpi={}, or {}", mpi.is_open_mpi() ? "pmix" : "pmi2", own);
  return fmt::format("Use {}, or on one host no launcher: weft starts a rank for each GPU", own);
}

[[noreturn]] void refuse_launcher(const Launcher& launcher) {
  if (launcher.rank != 0) {
    // The processes cannot talk, so all but one leave in silence. They first give that one time to
    // print, since a launcher kills the rest when any process fails.
    sleep(2);
    std::_Exit(2);
  }
  const LinkedMpi mpi = linked_mpi();
  refuse(
      "{} started several processes that cannot find each other, since weft is linked with {}. {}.",
      launcher.name, mpi.version, remedy(launcher, mpi));
}

}  // namespace

Launcher find_launcher() {
  const auto* signs = std::find_if(kLaunchers.begin(), kLaunchers.end(),
                                   [](const Signs& each) { return is_set(each.marker); });
  if (signs == kLaunchers.end()) return {};
  Launcher launcher = launcher_of(*signs);
  // As in `srun -n 1 deepspeed ...`. Under a larger job, RANK may be only a copy of its rank.
  if (!launcher.started_several() && signs->kind == Kind::slurm && is_set(kLikeTorchrun.marker) &&
      launcher_of(kLikeTorchrun).started_several()) {
    return launcher_of(kLikeTorchrun);
  }
  return launcher;
}

void require_joinable(const Launcher& launcher) {
  if (!can_join(launcher, linked_mpi())) refuse_launcher(launcher);
}

void require_joined(const Launcher& launcher, int ranks_found) {
  const bool alone = ranks_found == 1 && (launcher.ranks > 1 || launcher.rank > 0);
  if (alone) refuse_launcher(launcher);
}

void forget_launcher() {
  // Settings of the user's and of the installation, such as OMPI_MCA_btl, must stay.
  constexpr std::array<std::string_view, 17> kOfTheJob = {
      "MPI_LOCAL",      "OMPI_COMM_WORLD_", "OMPI_MCA_ess",
      "OMPI_MCA_orte_", "OMPI_MCA_pmix",    "OMPI_UNIVERSE_SIZE",
      "PMIX_BFROP_",    "PMIX_DSTORE_",     "PMIX_GDS_",
      "PMIX_ID",        "PMIX_NAMESPACE",   "PMIX_RANK",
      "PMIX_SECURITY_", "PMIX_SERVER_",     "PMIX_SYSTEM_",
      "PMI_",           "PRTE_LAUNCHED"};
  if (find_launcher().kind == Kind::none) return;
  std::vector<std::string> names = {kTorchrun.marker};
  for (char** entry = environ; *entry != nullptr; ++entry) {
    const std::string_view text = *entry;
    if (std::ranges::any_of(kOfTheJob, [&](auto prefix) { return text.starts_with(prefix); }))
      names.emplace_back(text.substr(0, text.find('=')));
  }
  for (const std::string& name : names) unsetenv(name.c_str());
}

}  // namespace weft
