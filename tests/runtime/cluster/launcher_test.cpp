// weft under its own launcher, under others, and starting its ranks itself.
#include <gmock/gmock.h>

#include "layouts/messages.h"
#include "runtime/cluster/linked_mpi.h"
#include "tests/runtime/cluster/scenarios.h"

namespace weft::test {
namespace {

using ::testing::AllOf;
using ::testing::HasSubstr;
using ::testing::Not;

// Starts two processes as a launcher would that MPI knows nothing of. Each gets `variables`, in
// which $r is its rank. Gives their joint stderr, once both have refused.
std::string refusal_under(const std::string& variables) {
  const Outcome outcome =
      run(fmt::format("for r in 0 1; do (env {} {}; echo status $?) & done; wait", variables,
                      scenario("describe")));
  EXPECT_EQ(outcome.out, "status 2\nstatus 2\n");
  EXPECT_EQ(count_of(outcome.err, "cannot find each other"), 1) << outcome.err;
  return outcome.err;
}

TEST(Launchers, OfPyTorchAreRefusedByName) {
  const std::string ranks = "RANK=$r LOCAL_RANK=$r WORLD_SIZE=2 ";
  EXPECT_THAT(refusal_under(ranks + "TORCHELASTIC_RUN_ID=none"),
              AllOf(HasSubstr("torchrun started"), HasSubstr(linked_mpi().mpirun.string())));
  EXPECT_THAT(refusal_under(ranks + "SLURM_STEP_NUM_TASKS=1"), HasSubstr("a PyTorch launcher"));
}

TEST(Launchers, OfAnotherMpiAreRefusedByName) {
  const bool open_mpi = linked_mpi().is_open_mpi();
  EXPECT_THAT(refusal_under(open_mpi ? "MPI_LOCALNRANKS=2 PMI_SIZE=2 PMI_RANK=$r"
                                     : "OMPI_COMM_WORLD_SIZE=2 OMPI_COMM_WORLD_RANK=$r"),
              AllOf(HasSubstr(open_mpi ? "MPICH's mpiexec" : "Open MPI's mpirun"),
                    HasSubstr(linked_mpi().version)));
}

// As when Open MPI 4 runs under the mpirun of 5: MPI starts, and finds each process alone.
TEST(Launchers, ThatLeaveEachProcessAloneAreRefused) {
  const std::string variables = linked_mpi().is_open_mpi()
                                    ? "OMPI_COMM_WORLD_SIZE=2 OMPI_COMM_WORLD_RANK=$r"
                                    : "MPI_LOCALNRANKS=2 PMI_SIZE=2 PMI_RANK=$r";
  EXPECT_THAT(refusal_under(variables + " TMPDIR=$(mktemp -d -p $SCRATCH)"),
              HasSubstr(linked_mpi().mpirun.string()));
}

TEST(Launchers, SrunIsToldWhichProtocolToUse) {
  EXPECT_THAT(refusal_under("SLURM_STEP_NUM_TASKS=2 SLURM_PROCID=$r"),
              HasSubstr(linked_mpi().is_open_mpi() ? "--mpi=pmix" : "--mpi=pmi2"));
}

TEST(Launchers, MayHaveTheirRanksCopiedIntoPyTorchsVariables) {
  const Outcome outcome = run("RANK=0 WORLD_SIZE=2 " + on_ranks(2) + scenario("describe"));
  EXPECT_EQ(count_of(outcome.out, "/2/1"), 2) << outcome.err;
}

TEST(Launchers, OfOneProcessLeaveItFreeToStartRanks) {
  for (const std::string& launcher :
       {on_ranks(1),
        std::string("SLURM_STEP_NUM_TASKS=1 PMIX_RANK=0 PMIX_NAMESPACE=slurm.pmix.1.0 "
                    "SLURM_JOBID=1 SLURM_NODELIST=elsewhere SLURM_TASKS_PER_NODE=1 "),
        std::string("TORCHELASTIC_RUN_ID=none RANK=0 WORLD_SIZE=1 ")}) {
    const Outcome outcome = run("RELAUNCH=1 " + launcher + scenario("describe"));
    EXPECT_EQ(count_of(outcome.out, "/3/2"), 3) << launcher << outcome.err;
    EXPECT_EQ(outcome.status, 0);
  }
}

TEST(Relaunch, KeepsArgumentsAndStatus) {
  const Outcome outcome = run("RELAUNCH=1 " + scenario(quote("say it's $HOME") + " -1 : --mca"));
  EXPECT_EQ(outcome.out, "say it's $HOME\n");
  EXPECT_EQ(outcome.err, "");
  EXPECT_EQ(outcome.status, 0);
  EXPECT_EQ(failure("RELAUNCH=1 " + scenario("refuse"), 2), "weft: error: bad input\n");
}

TEST(Relaunch, NeedsNothingFromThePath) {
  const ScratchFolder folder;
  for (const char* name : {"mpirun", "mpiexec"}) {
    write_file(folder / name, "#!/bin/sh\nexit 9\n");
    std::filesystem::permissions(folder / name, std::filesystem::perms::owner_all);
  }
  const Outcome outcome =
      run(fmt::format("RELAUNCH=1 PATH={} {}", quote(folder.path()), scenario("'say hello'")));
  EXPECT_EQ(outcome.out, "say hello\n") << outcome.err;
  EXPECT_EQ(outcome.status, 0);
}

TEST(Relaunch, NamesAKilledRankAndItsSignal) {
  const Outcome outcome = run_with_grace("RELAUNCH=1 " + scenario("kill 1"));
  EXPECT_EQ(outcome.status, 1);
  EXPECT_THAT(outcome.err, AllOf(HasSubstr("signal 9"), Not(HasSubstr("----"))));
  if (!linked_mpi().is_open_mpi()) GTEST_SKIP() << kHydraKillsAtOnce;
  EXPECT_THAT(outcome.err, HasSubstr("rank 1 on"));
}

TEST(Relaunch, ShowsWhyMpirunFailed) {
  const std::string spoilt = linked_mpi().is_open_mpi()
                                 ? "OMPI_MCA_rmaps=nonesuch PRTE_MCA_rmaps=nonesuch"
                                 : "HYDRA_IFACE=nonesuch";
  EXPECT_THAT(failure(spoilt + " RELAUNCH=1 " + scenario("describe"), 1),
              AllOf(HasSubstr(linked_mpi().mpirun.string()), HasSubstr("nonesuch")));
}

// Starts a job that idles until it is told to stop, and runs `signals` when it is ready.
Outcome interrupt(const std::string& name, const std::string& signals) {
  return run(fmt::format(
      "set -m; log=$SCRATCH/log; RELAUNCH=1 {} 2>$log & until grep -qs ready $log; do sleep .02; "
      "done; {}; wait $! 2>/dev/null; status=$?; cat $log >&2; exit $status",
      scenario(name), signals));
}

TEST(Relaunch, LeavesTheRanksTimeToSave) {
  const Outcome outcome = interrupt("idle", "kill -INT -- -$!");
  EXPECT_EQ(outcome.status, 75);
  EXPECT_EQ(outcome.out, "saved\n");
  EXPECT_EQ(outcome.err, "ready\n");
}

TEST(Relaunch, EndsTheRanksAtASecondInterrupt) {
  const Outcome outcome = interrupt("deaf", "kill -INT -- -$!; sleep 1.5; kill -INT -- -$!");
  EXPECT_EQ(outcome.status, 130);
  EXPECT_EQ(outcome.out, "");
}

}  // namespace
}  // namespace weft::test
