// With --restarts, one command finishes a run that loses ranks.
#include <gmock/gmock.h>

#include <csignal>
#include <random>
#include <set>
#include <thread>

#include "layouts/messages.h"
#include "runtime/cluster/resources.h"
#include "tests/launch/small_run.h"

namespace weft::test {
namespace {

using namespace std::chrono_literals;
using ::testing::AllOf;
using ::testing::HasSubstr;
using ::testing::IsEmpty;
using ::testing::Not;

// Finds the ranks of each new attempt.
class Attempts {
 public:
  Attempts(const SmallRun& run, size_t ranks) : run_(run), ranks_(ranks) {}

  // Empty once the job has ended.
  std::vector<int> next() {
    for (; run_.running(); std::this_thread::sleep_for(5ms)) {
      std::vector<int> fresh;
      for (const auto& [rank, pid] : run_.processes()) {
        if (rank >= 0 && !seen_.contains(pid)) fresh.push_back(pid);
      }
      if (fresh.size() < ranks_) continue;
      seen_ = {fresh.begin(), fresh.end()};
      return fresh;
    }
    return {};
  }

 private:
  const SmallRun& run_;
  size_t ranks_;
  std::set<int> seen_;
};

void wait_for_a_save(const SmallRun& run) {
  const int64_t before = run.saved_step();
  while (run.running() && run.saved_step() == before) std::this_thread::sleep_for(2ms);
}

// WEFT_TEST_KILLS=1000 makes the long version.
void hurt_at_random(const std::string& layout, size_t ranks, unsigned seed) {
  const int64_t faults = number_from_environment("WEFT_TEST_KILLS", 5);
  const std::string options =
      fmt::format("{} --steps {} --set dropout=0.1", layout, 400 + 25 * faults);
  SmallRun run, alone;
  run.use_text("book.txt");
  alone.use_text("book.txt");
  run.seconds = static_cast<int>(300 + 10 * faults);
  run.start(options + " --restarts 100000 --timeout 2 --checkpoint-every 3",
            "WEFT_SLOW_LOADER_MS=8 ");

  std::mt19937 random(seed);
  Attempts attempts(run, ranks);
  int freezes = 0;
  for (int fault = 0; fault < faults; ++fault) {
    const std::vector<int> pids = attempts.next();
    ASSERT_FALSE(pids.empty()) << "it ended after " << fault << " faults: " << run.finish().err;
    const bool while_it_starts = random() % 4 == 0;
    if (!while_it_starts) wait_for_a_save(run);
    std::this_thread::sleep_for(1us * (random() % (while_it_starts ? 400'000 : 50'000)));
    const bool freezes_it = fault % 4 == 2;
    freezes += freezes_it ? 1 : 0;
    const size_t victims = 1 + random() % ((1U << ranks) - 1);  // A bit for each rank.
    for (size_t rank = 0; rank < ranks; ++rank) {
      if ((victims >> rank & 1) != 0) kill(pids[rank], freezes_it ? SIGSTOP : SIGKILL);
    }
  }
  const Outcome outcome = run.finish();
  ASSERT_EQ(outcome.status, 0) << outcome.err;
  EXPECT_THAT(run.processes(), IsEmpty());
  ASSERT_EQ(alone.train(options).status, 0);
  EXPECT_EQ(run.losses(), alone.losses());
  EXPECT_TRUE(run.state() == alone.state());

  const nlohmann::json summary = run.summary();
  EXPECT_EQ(summary["test_loss"], alone.summary()["test_loss"]);
  EXPECT_EQ(summary["restarts"].size(), count_of(outcome.err, "weft: restart "));
  EXPECT_GE(summary["restarts"].size(), faults);
  fmt::print("{} kills and {} freezes: {} restarts, and {} of {} steps repeated\n",
             faults - freezes, freezes, summary["restarts"].size(),
             summary["steps_repeated"].dump(), run.losses().size());
}

TEST(Restarts, AfterRandomFaultsKeepEveryBitUnderFsdp) {
  hurt_at_random("--mesh a:2 --layout fsdp", 2, 1);
}

TEST(Restarts, AfterRandomFaultsKeepEveryBitInAPipeline) {
  hurt_at_random("--mesh pipe:2 --layout layers:pipe --micro-batches 4", 2, 2);
}

TEST(Restarts, AreAccountedFor) {
  SmallRun run;
  run.start("--mesh a:2 --steps 200 --checkpoint-every 100 --restarts 1",
            "WEFT_SLOW_LOADER_MS=20 ");
  ASSERT_TRUE(run.wait_for_step(110));
  run.signal(1, SIGKILL);
  const Outcome outcome = run.finish();
  ASSERT_EQ(outcome.status, 0) << outcome.err;
  const nlohmann::json summary = run.summary();
  ASSERT_EQ(summary["restarts"].size(), 1);
  const nlohmann::json& restart = summary["restarts"][0];
  EXPECT_THAT(restart["cause"], testing::AnyOf(HasSubstr("rank 1 on"), HasSubstr("signal 9")));
  EXPECT_EQ(restart["resumed_step"], 100);
  EXPECT_GE(restart["step"], 110);
  EXPECT_EQ(summary["steps_repeated"], restart["step"].get<int>() - 100);
  const double seconds = summary["seconds"], lost = restart["seconds_lost"];
  EXPECT_GT(lost, 0);
  EXPECT_NEAR(summary["useful_share"], seconds / (seconds + lost), 1e-9);
  EXPECT_THAT(read_file(run.out() / "report.html"),
              AllOf(HasSubstr("<h2>Restarts</h2>"), HasSubstr("of the time was useful")));
}

TEST(Restarts, ByAnotherHandAreAccountedForToo) {
  SmallRun run;
  for (const int signal : {SIGKILL, SIGTERM}) {
    const int64_t before = std::max<int64_t>(run.saved_step(), 0);
    run.start("--steps 100000000 --resume");
    ASSERT_TRUE(run.wait_for_step(static_cast<int>(before + 2)));
    if (signal == SIGTERM)
      while (!exists(run.out() / "restarts.jsonl")) std::this_thread::yield();
    run.signal(-1, signal);
    run.finish();
  }
  for (const int more : {1, 2})
    ASSERT_EQ(run.train(fmt::format("--resume --steps {}", run.saved_step() + more)).status, 0);
  const nlohmann::json restarts = run.summary()["restarts"];
  ASSERT_EQ(restarts.size(), 2);
  EXPECT_THAT(restarts[0]["cause"], HasSubstr("without a message"));
  EXPECT_GE(restarts[0]["steps_repeated"], 2);
  EXPECT_THAT(restarts[1]["cause"], HasSubstr("a signal"));
  EXPECT_EQ(restarts[1]["steps_repeated"], 0);
}

TEST(Restarts, WatchOneRankAndKeepItsNewFolder) {
  const ScratchFolder folder;
  const SmallRun data;
  // The rank is the only child of weft.
  const Outcome outcome = run(fmt::format(
      "cd {}; WEFT_SLOW_LOADER_MS=10 {} train {} --device cpu --steps 300 --checkpoint-every 5 "
      "--restarts 2 --timeout 2 & for signal in KILL STOP; do known=$(ls runs/*/checkpoints); "
      "until ls runs/*/checkpoints | grep -vxF \"$known\" | grep -qv partial; do sleep .02; done; "
      "rank=$(pgrep -P $!); kill -$signal $rank; while kill -0 $rank; do sleep .02; done; done "
      "2>/dev/null; wait $! && ls runs | wc -l",
      quote(folder.path()), quote(build_path("bin/weft")), data.subject));
  EXPECT_EQ(outcome.status, 0) << outcome.err;
  EXPECT_THAT(outcome.err, AllOf(HasSubstr("signal 9"), HasSubstr("no answer from rank 0")));
  EXPECT_EQ(count_of(outcome.out, "resuming after step"), 2);
  EXPECT_THAT(outcome.out, testing::EndsWith("\n1\n"));
}

TEST(Restarts, NeverFollowWrongInputOrALossThatIsNotFinite) {
  const SmallRun run;
  const auto expect_final = [&](const std::string& options, int status, const char* message) {
    const Outcome outcome = run.train("--mesh a:2 --restarts 5 " + options);
    EXPECT_EQ(outcome.status, status);
    EXPECT_EQ(count_of(outcome.err, message), 1) << outcome.err;
    EXPECT_THAT(outcome.err, Not(HasSubstr("weft: restart")));
  };
  expect_final("--layout nonesuch:a", 2, "weft: error:");
  expect_final("--steps 50 --optimizer sgd --lr 1e9", 1, "not finite");
  expect_final("--steps 5", 2, "already holds a run");
}

TEST(Restarts, GiveWayToASignal) {
  SmallRun run;
  run.start("--mesh a:2 --steps 100000000 --restarts 5");
  ASSERT_TRUE(run.wait_for_step(2));
  run.signal(-1, SIGTERM);
  const Outcome outcome = run.finish();
  EXPECT_EQ(outcome.status, 75);
  EXPECT_EQ(outcome.err, "");
  EXPECT_EQ(run.saved_step(), run.losses().size());
}

TEST(Restarts, RunOutOrBackOffAndStop) {
  for (const int allowed : {1, 1000}) {
    SmallRun run;
    run.start(fmt::format("--mesh a:2 --steps 100000000 --restarts {}", allowed));
    Attempts attempts(run, 2);
    for (std::vector<int> pids; !(pids = attempts.next()).empty();) {
      for (const int pid : pids) kill(pid, SIGKILL);
    }
    const Outcome outcome = run.finish();
    EXPECT_EQ(outcome.status, allowed == 1 ? 69 : 1);
    EXPECT_EQ(count_of(outcome.err, "weft: restart "), std::min(allowed, 10)) << outcome.err;
    EXPECT_THAT(outcome.err, HasSubstr("giving up"));
    EXPECT_EQ(count_of(outcome.err, "of 1000, in 15 s"), allowed == 1 ? 0 : 2);
  }
}

TEST(ALostRank, GivesAStatusThatSchedulersRetry) {
  for (const auto& [scheduler, signal] :
       {std::pair{"SLURM_JOB_ID=7 ", SIGSTOP}, {"KUBERNETES_SERVICE_HOST=api ", SIGKILL}}) {
    SmallRun run;
    run.start("--mesh a:2 --steps 100000000 --timeout 2", scheduler);
    ASSERT_TRUE(run.wait_for_step(2));
    run.signal(1, signal);
    EXPECT_EQ(run.finish().status, 69) << scheduler;
  }
}

// Stand-ins for Slurm's commands give the recipe each status in turn.
TEST(ALostRank, IsRequeuedByTheSlurmRecipeAFewTimes) {
  const ScratchFolder folder;
  for (const auto& [name, line] : {std::pair{"srun", "exit $STATUS"},
                                   {"squeue", "echo RUNNING"},
                                   {"scontrol", "printf '%s ' $STATUS"}}) {
    write_file(folder / name, fmt::format("#!/bin/sh\n{}\n", line));
    std::filesystem::permissions(folder / name, std::filesystem::perms::owner_all);
  }
  const Outcome outcome = run(fmt::format(
      "cd {0}; for status in 69 137 69 75 139 69 69 0 1 2; do STATUS=$status PATH={0}:$PATH "
      "SLURM_JOB_ID=7 WEFT_RESTARTS=2 bash {1}; done",
      quote(folder.path()), quote(source_path("launch/slurm/train.sbatch"))));
  EXPECT_EQ(outcome.out, "69 137 75 139 69 ");
}

}  // namespace
}  // namespace weft::test
