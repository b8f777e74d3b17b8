// Faults end a job with one message that names the culprit, and weft doctor finds bad machines.
#include <gmock/gmock.h>

#include <cmath>
#include <csignal>

#include "layouts/messages.h"
#include "runtime/checkpoint/checkpoint.h"
#include "tests/launch/small_run.h"

namespace weft::test {
namespace {

using ::testing::AllOf;
using ::testing::ContainsRegex;
using ::testing::HasSubstr;
using ::testing::IsEmpty;

constexpr const char* kEndless = "--steps 100000000 --timeout 3 ";
// Whichever wait the lost rank leaves the others in.
constexpr const char* kStepAndWait = "At step [0-9]+, rank . on node. waits for [a-z_]+ ";

std::string only_error(const Outcome& outcome) {
  EXPECT_NE(outcome.status, 0);
  EXPECT_NE(outcome.status, 124) << "it hung";
  EXPECT_EQ(count_of(outcome.err, "weft: error:"), 1) << outcome.err;
  // Open MPI 5 ends its own paragraphs with a NUL, at which a regular expression would stop.
  std::string text = outcome.err;
  std::erase(text, '\0');
  return text;
}

// Starts a job on two hosts, hurts it, and gives its message.
std::string after_fault(const std::string& wrapper, const std::function<void(SmallRun&)>& hurt) {
  SmallRun run;
  const std::string shm = quote(run.folder / "shm");
  const std::string setup = fmt::format("mkdir -p {0}/$NODE; mount --bind {0}/$NODE /dev/shm", shm);
  run.start(kEndless, "NODE_SETUP=" + quote(setup) + " " + on_hosts(2, 2) + wrapper);
  if (!run.wait_for_step(3)) return "it did not start: " + run.finish().err;
  hurt(run);
  std::string message = only_error(run.finish());
  EXPECT_THAT(run.processes(), IsEmpty());
  // A daemon behind a cut link removes Open MPI's own files only when it gives up, a little later.
  EXPECT_EQ(test::run(fmt::format("while find {} -type f | grep -q .; do sleep .1; done", shm), 60)
                .status,
            0);
  return message;
}

TEST(Faults, AKilledRankIsNamed) {
  SKIP_WITHOUT_HOSTS();
  for (const int rank : {0, 3}) {
    const std::string name = fmt::format("rank {} on node{} has died", rank, rank / 2);
    EXPECT_THAT(after_fault("", [&](SmallRun& run) { run.signal(rank, SIGKILL); }),
                AllOf(HasSubstr(name), ContainsRegex(kStepAndWait)));
  }
}

TEST(Faults, AStoppedRankIsNamed) {
  SKIP_WITHOUT_HOSTS();
  EXPECT_THAT(after_fault("", [](SmallRun& run) { run.signal(2, SIGSTOP); }),
              AllOf(HasSubstr("no answer from rank 2 on node1 for"), ContainsRegex(kStepAndWait)));
}

TEST(Faults, AStoppedRankIsNamedOnEmulatedGpus) {
  SKIP_WITHOUT_HOSTS();
  SKIP_WITHOUT_CUDA();
  EXPECT_THAT(after_fault(on_emulated_gpus(2), [](SmallRun& run) { run.signal(3, SIGSTOP); }),
              AllOf(HasSubstr("no answer from rank 3 on node1 for"), ContainsRegex(kStepAndWait)));
}

TEST(Faults, AHostBehindACutLinkIsNamed) {
  SKIP_WITHOUT_HOSTS();
  const auto cut = [](SmallRun& run) {
    test::run(
        fmt::format("nsenter --net --target {} ip link set eth0 down", run.processes().at(2)));
  };
  EXPECT_THAT(after_fault("", cut),
              AllOf(HasSubstr("no answer from rank 2 on node1, rank 3 on node1"),
                    ContainsRegex(kStepAndWait)));
}

// The shell of one rank stops itself before it starts weft.
TEST(Faults, ARankFrozenBeforeItJoinsEndsTheJobWithOneMessage) {
  const SmallRun run;
  for (int frozen : {0, 2}) {
    const std::string freeze =
        fmt::format("sh -c '[ {} != {} ] || kill -STOP $$; exec \"$@\"' - ", kRankInShell, frozen);
    EXPECT_THAT(only_error(run.train("--steps 2 --timeout 2", on_ranks(3) + freeze)),
                HasSubstr("not all ranks joined the job within 5 s"));
  }
}

TEST(Faults, RanksThatDisagreeAreRefused) {
  const SmallRun run, other;
  // Gives the second rank more options. Debian 13's mpirun crashes on ":", which would do the same.
  const auto beside = [&](const std::string& options, const std::string& launcher = on_ranks(2)) {
    const std::string script =
        fmt::format(R"([ {} = 0 ] || set -- "$@" {}; exec "$@")", kRankInShell, options);
    return only_error(run.train("--steps 2", launcher + "sh -c " + quote(script) + " - "));
  };
  EXPECT_THAT(beside("--lr 0.5"), AllOf(HasSubstr("same settings"), HasSubstr("lr: 0.5")));
  std::string images = read_file(other.folder / "data/train-images-idx3-ubyte");
  images[100] ^= 1;
  write_file(other.folder / "data/train-images-idx3-ubyte", images);
  EXPECT_THAT(beside("--data " + quote(other.folder / "data")), HasSubstr("same data"));
  SKIP_WITHOUT_HOSTS();
  EXPECT_THAT(beside("--data " + quote(other.folder / "data"), on_hosts(2, 1)),
              AllOf(HasSubstr("rank 1 on node1"), HasSubstr("fingerprint")));
}

TEST(Faults, ALossThatIsNotFiniteNeverReachesACheckpoint) {
  const SmallRun run;
  const Outcome outcome =
      run.train("--mesh a:2 --steps 50 --optimizer sgd --lr 1e9 --checkpoint-every 1");
  EXPECT_EQ(outcome.status, 1);
  EXPECT_THAT(only_error(outcome), HasSubstr("not finite"));
  for (float value : run.state()) ASSERT_TRUE(std::isfinite(value));
}

std::string doctor(const std::string& options) {
  return quote(build_path("bin/weft")) + " doctor " + options;
}

TEST(Doctor, ChecksEveryRank) {
  const Outcome outcome = run(doctor("--device cpu --mesh a:3"));
  EXPECT_EQ(outcome.status, 0) << outcome.err;
  for (const char* check : {"vector_add", "gemm", "versions", "all_reduce"}) {
    EXPECT_EQ(count_of(outcome.out, fmt::format("ok     {}", check)), 3) << outcome.out;
  }
}

TEST(Doctor, RefusesAFileThatItCannotWriteBeforeItMeasures) {
  const Outcome outcome = run(doctor("--device cpu --mesh a:2 --measure /missing/cluster.txtpb"));
  EXPECT_THAT(only_error(outcome), HasSubstr("cannot write /missing/cluster.txtpb"));
  EXPECT_EQ(outcome.out, "");
}

TEST(Doctor, GivesEachRankItsOwnEmulatedGpu) {
  SKIP_WITHOUT_CUDA();
  const Outcome outcome = run("CUDA_VISIBLE_DEVICES=2,3 " + on_emulated_gpus(4) + doctor("--json"));
  EXPECT_THAT(outcome.out, AllOf(HasSubstr(R"("device":"cuda")"), HasSubstr("NCCL")));
  EXPECT_EQ(count_of(outcome.out, R"("check":"all_reduce","ok":true)"), 2) << outcome.err;

  const std::string own =
      fmt::format("sh -c 'CUDA_VISIBLE_DEVICES={} exec \"$@\"' - ", kRankInShell);
  EXPECT_EQ(
      count_of(run(on_ranks(2) + own + on_emulated_gpus(2) + doctor("")).out, "ok     all_reduce"),
      2);
  EXPECT_THAT(run("CUDA_VISIBLE_DEVICES= " + on_emulated_gpus(2) + doctor("")).out,
              HasSubstr("Using the CPU"));
}

TEST(Doctor, UsesEveryGpuFromAShellOfSrunAndSaysHowToUnderMpirun) {
  SKIP_WITHOUT_CUDA();
  const std::string command = on_emulated_gpus(2) + doctor("");
  EXPECT_EQ(count_of(run("SLURM_STEP_NUM_TASKS=1 PMIX_RANK=0 " + command).out, "ok     gemm"), 2);
  const Outcome one = run(on_ranks(1) + command);
  EXPECT_EQ(count_of(one.out, "ok     gemm"), 1);
  EXPECT_THAT(one.err, HasSubstr("add --mesh all:2"));
  EXPECT_EQ(count_of(run(on_ranks(1) + command + "--mesh all:2").out, "ok     gemm"), 2);
}

TEST(Doctor, RefusesTooFewGpus) {
  SKIP_WITHOUT_CUDA();
  EXPECT_THAT(only_error(run(on_emulated_gpus(1) + doctor("--mesh a:2"))),
              HasSubstr("2 ranks (0, 1) see only 1 GPU"));
  EXPECT_THAT(only_error(run("WEFT_CUDA_MODULE=/missing.so " + doctor(""))),
              HasSubstr("CUDA back end cannot be loaded"));
  SKIP_WITHOUT_HOSTS();
  EXPECT_THAT(only_error(run("NODE_SETUP='[ $NODE = 0 ] || export CUDA_VISIBLE_DEVICES=' " +
                             on_hosts(2, 1) + on_emulated_gpus(1) + doctor(""))),
              HasSubstr("Rank 1 on node1 has no working GPU"));
}

}  // namespace
}  // namespace weft::test
