// A run that is stopped, killed or moved ends as one that was left alone.
#include <gmock/gmock.h>

#include <csignal>
#include <random>
#include <thread>

#include "layouts/messages.h"
#include "runtime/checkpoint/checkpoint.h"
#include "runtime/cluster/resources.h"
#include "tests/launch/small_run.h"

namespace weft::test {
namespace {

namespace fs = std::filesystem;
using ::testing::AllOf;
using ::testing::DoubleNear;
using ::testing::HasSubstr;
using ::testing::Pointwise;

void succeed(const SmallRun& run, const std::string& options, const std::string& launcher = "") {
  const Outcome outcome = run.train(options, launcher);
  ASSERT_EQ(outcome.status, 0) << options << "\n" << outcome.err;
}

// A run that started afresh would end with the same bits, so its own word is needed.
void resume_after(int step, const SmallRun& run, const std::string& options,
                  const std::string& launcher = "") {
  const Outcome outcome = run.train(options + " --resume", launcher);
  ASSERT_EQ(outcome.status, 0) << options << "\n" << outcome.err;
  EXPECT_THAT(outcome.out, HasSubstr(fmt::format("resuming after step {}\n", step))) << options;
}

void expect_same_bits(const SmallRun& run, const std::string& options) {
  const SmallRun alone;
  succeed(alone, options);
  ASSERT_FALSE(alone.losses().empty());
  EXPECT_EQ(run.losses(), alone.losses());
  EXPECT_TRUE(run.state() == alone.state());
}

void expect_same_losses(const SmallRun& run, int steps) {
  const SmallRun alone;
  succeed(alone, fmt::format("--device cpu --steps {}", steps));
  ASSERT_EQ(alone.losses().size(), steps);
  EXPECT_THAT(run.losses(), Pointwise(DoubleNear(1e-5), alone.losses()));
}

bool was_saving(const SmallRun& run) {
  std::error_code missing;
  for (const auto& entry : fs::directory_iterator(run.out() / "checkpoints", missing)) {
    if (entry.path().extension() == ".partial") return true;
  }
  return false;
}

TEST(Resume, InTheMiddleOfAnEpochKeepsEveryBit) {
  const SmallRun run;
  succeed(run, "--resume --steps 5");
  for (int saved : {5, 10}) resume_after(saved, run, "--steps 10");
  expect_same_bits(run, "--steps 10");
}

TEST(Resume, LeavesAFinishedRunItsMeasurements) {
  const SmallRun run;
  succeed(run, "--steps 3");
  const std::string summary = read_file(run.out() / "summary.json");
  succeed(run, "--resume");
  EXPECT_EQ(read_file(run.out() / "summary.json"), summary);
}

TEST(Resume, WithoutACheckpointForgetsTheOldSettings) {
  const SmallRun run;
  ASSERT_EQ(run.train("--steps 5 --weight-decay 1e30").status, 1);
  ASSERT_TRUE(fs::exists(run.out() / "settings.txtpb"));
  succeed(run, "--steps 5 --resume");
  expect_same_bits(run, "--steps 5");
}

// The second host sees the folder through bindfs, which like NFS remembers a name that was missing.
// It looks for the run's folder before the first host has made it.
TEST(Resume, StartsWhereAHostRemembersThatTheFolderWasMissing) {
  SKIP_WITHOUT_HOSTS();
  const SmallRun run;
  const std::string probe = "unshare --mount sh -c 'bindfs -o nonempty $0 $0 && umount $0' ";
  if (test::run(probe + quote(run.folder.path())).status != 0)
    GTEST_SKIP() << "a file system that caches names needs bindfs and FUSE";
  const std::string wrapper = fmt::format(
      "if [ $NODE = 1 ]; then setpriv --pdeathsig TERM bindfs -f -o negative_timeout=5,nonempty "
      "{0} {0} & until findmnt {0} >/dev/null; do sleep .05; done; test ! -e {1}; fi; exec \"$@\"",
      quote(run.folder.path()), quote(run.out()));
  succeed(run, "--steps 3 --resume", on_hosts(2, 1) + "bash -ec " + quote(wrapper) + " - ");
  EXPECT_EQ(run.losses().size(), 3);
}

TEST(Resume, OnOtherMeshesKeepsTheLosses) {
  const SmallRun run;
  succeed(run, "--steps 4 --mesh a:2,b:2 --layout batch:a,hidden1:b");
  resume_after(4, run, "--steps 8 --mesh a:6 --layout batch:a,optimizer/hidden1:a");
  resume_after(8, run, "--steps 12 --mesh a:3 --layout hidden2:a,rows:a");
  resume_after(12, run, "--steps 16");
  expect_same_losses(run, 16);
}

TEST(Resume, BetweenCpusAndEmulatedGpusKeepsTheLosses) {
  SKIP_WITHOUT_CUDA();
  const SmallRun run;
  succeed(run, "--steps 3 --device cpu --mesh a:4 --layout hidden1:a");
  resume_after(3, run, "--steps 6 --device cuda --layout hidden2:all", on_emulated_gpus(3));
  resume_after(6, run, "--steps 9 --device cpu");
  expect_same_losses(run, 9);
}

TEST(Resume, UsesTheCheckpointBeforeADamagedOneAndSaysSo) {
  const SmallRun run;
  succeed(run, "--mesh a:2 --steps 9 --checkpoint-every 3");
  fs::resize_file(run.out() / "checkpoints/step-00000009/shard-00001.safetensors", 500);
  const Outcome outcome = run.train("--mesh a:2 --steps 12 --resume");
  EXPECT_THAT(outcome.out, HasSubstr("resuming after step 6"));
  EXPECT_EQ(count_of(outcome.err, "step-00000009/shard-00001.safetensors is cut short"), 1);
  expect_same_bits(run, "--mesh a:2 --steps 12");
}

TEST(Resume, RefusesAnotherRunAndLeavesTheFolderAlone) {
  const SmallRun run;
  succeed(run, "--steps 3");
  const auto refusal = [&](const std::string& options) {
    const Outcome outcome = run.train("--steps 6 " + options);
    EXPECT_EQ(outcome.status, 2);
    return outcome.err;
  };
  const std::string settings = read_file(run.out() / "settings.txtpb");
  EXPECT_THAT(refusal(""), HasSubstr("already holds a run"));
  EXPECT_THAT(refusal("--resume --set hidden=25 --batch 8"),
              AllOf(HasSubstr("hidden was 24 and is now 25"), HasSubstr("was 16 and is now 8")));
  std::string labels = read_file(run.folder / "data/train-labels-idx1-ubyte");
  labels[50] ^= 1;
  write_file(run.folder / "data/train-labels-idx1-ubyte", labels);
  EXPECT_THAT(refusal("--resume"), HasSubstr("the data was"));
  EXPECT_EQ(run.losses().size(), 3);
  EXPECT_EQ(read_file(run.out() / "settings.txtpb"), settings);
}

TEST(Preemption, SavesAtOneStepAndExitsWith75) {
  SmallRun run;
  int steps = 0;
  for (const auto& [rank, signal] : {std::pair{1, SIGTERM}, {0, SIGUSR1}, {-1, SIGINT}}) {
    run.start("--mesh a:2 --steps 1000000 --resume");
    ASSERT_TRUE(run.wait_for_step(steps + 3));
    run.signal(rank, signal);
    const Outcome outcome = run.finish();
    EXPECT_EQ(outcome.status, 75);
    EXPECT_EQ(outcome.err, "");
    EXPECT_EQ(count_of(outcome.out, fmt::format("resuming after step {}\n", steps)), steps > 0);
    steps = static_cast<int>(run.losses().size());
    EXPECT_EQ(list_checkpoints(run.out()).back().filename(), checkpoint_name(steps));
  }
  expect_same_bits(run, fmt::format("--mesh a:2 --steps {}", steps));
}

// WEFT_TEST_KILLS=200 makes the long version.
TEST(Kills, AtRandomMomentsChangeNoBit) {
  const int kills = static_cast<int>(number_from_environment("WEFT_TEST_KILLS", 6));
  const std::string options = "--mesh a:2 --layout batch:a,optimizer/hidden1:a --steps ";
  std::mt19937 random(1);
  SmallRun run;
  int in_saves = 0, steps = 0;
  for (int i = 0; i < kills; ++i) {
    run.start(options + "1000000 --checkpoint-every 3 --resume");
    if (i % 4 == 1) {  // While it starts and resumes.
      std::this_thread::sleep_for(std::chrono::milliseconds(random() % 400));
    } else {
      ASSERT_TRUE(run.wait_for_step(steps + 2)) << run.finish().err;
      std::this_thread::sleep_for(std::chrono::microseconds(random() % 30000));
    }
    std::map<int, int> victims;
    while (run.running() && !victims.contains(1)) victims = run.processes();
    const bool both = random() % 2 == 0 && victims.contains(0);
    ASSERT_TRUE(victims.contains(1)) << run.finish().err;
    kill(victims[1], SIGKILL);
    if (both) kill(victims[0], SIGKILL);
    ASSERT_EQ(run.finish().status, 1);
    in_saves += was_saving(run) ? 1 : 0;
    steps = count_of(read_file(run.out() / "metrics.jsonl"), "\n");
  }
  fmt::print("{} kills in {} steps, {} of them during a save\n", kills, steps, in_saves);
  const Outcome last = run.train(options + std::to_string(steps + 5) + " --resume");
  EXPECT_EQ(last.status, 0) << last.err;
  EXPECT_THAT(last.out, HasSubstr("resuming after step"));
  expect_same_bits(run, options + std::to_string(steps + 5));
}

}  // namespace
}  // namespace weft::test
