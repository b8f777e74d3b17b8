// With --hosts, weft starts a job on several hosts, and goes on when one is lost.
#include <gmock/gmock.h>

#include <csignal>

#include "layouts/messages.h"
#include "tests/launch/small_run.h"

namespace weft::test {
namespace {

using ::testing::AllOf;
using ::testing::DoubleNear;
using ::testing::HasSubstr;
using ::testing::IsEmpty;
using ::testing::Pointwise;

void cut_link_of(int process) {
  run(fmt::format("nsenter --net --target {} ip link set eth0 down", process));
}

// Cuts the link of the host that has `rank`, for good, and expects the job to end as if it had not.
Outcome after_a_cut(SmallRun& run, const std::string& options, int rank) {
  const std::string steps = " --steps 150", mark = "TEST_RUN=" + run.out().string();
  run.start(options + steps + " --restarts 1 --timeout 3 --checkpoint-every 10",
            mark + " " + beside_hosts(3) + "env WEFT_SLOW_LOADER_MS=100 ");
  if (!run.wait_for_step(15)) return run.finish();
  cut_link_of(run.processes().at(rank));
  Outcome outcome = run.finish();
  EXPECT_EQ(outcome.status, 0) << outcome.err;
  // No process is left on any host. The daemons of a job that went well take a moment to leave.
  const std::string find = "grep -lsz " + quote(mark) + " /proc/[0-9]*/environ | grep .";
  EXPECT_EQ(test::run("while " + find + "; do sleep .1; done", 10).status, 0);
  const SmallRun alone;
  EXPECT_EQ(alone.train(steps).status, 0);
  EXPECT_THAT(run.losses(), Pointwise(DoubleNear(1e-5), alone.losses()));
  return outcome;
}

TEST(Hosts, OneThatIsCutOffForGoodLeavesTheJobToTheOthers) {
  SKIP_WITHOUT_HOSTS();
  SmallRun run;
  EXPECT_THAT(after_a_cut(run,
                          "--hosts node0:2,node1:2,node2:2 --mesh model:2,data:3 --layout "
                          "batch:data,hidden1:model",
                          2)
                  .err,
              HasSubstr("going on with node0:2,node2:2, on the mesh model:2,data:2"));
  EXPECT_EQ(run.summary()["mesh"], "model:2,data:2");
  EXPECT_THAT(run.summary()["restarts"][0]["cause"], HasSubstr("node1 does not answer"));
}

// Each host has the memory for a third of the batch, but not for half.
TEST(Hosts, ThatAreLeftSearchForALayoutThatFits) {
  SKIP_WITHOUT_HOSTS();
  SmallRun run, alone;
  run.use_text("book.txt");
  alone.use_text("book.txt");
  const std::string options = "--set context=32 --batch 96 --steps 40 --test-limit 4";
  ASSERT_EQ(alone.train(options + " --mesh all:3").status, 0);
  const int64_t kilobytes = alone.summary()["memory_bytes"].get<int64_t>() / 1024 * 5 / 4;
  write_file(run.folder / "meminfo", fmt::format("MemAvailable: {} kB\n", kilobytes));
  const std::string setup = "mount --bind " + quote(run.folder / "meminfo") + " /proc/meminfo";
  run.start(options + " --hosts node0,node1,node2 --restarts 1 --timeout 3 --checkpoint-every 5",
            "NODE_SETUP=" + quote(setup) + " " + beside_hosts(3) + "env WEFT_SLOW_LOADER_MS=100 ");
  ASSERT_TRUE(run.wait_for_step(8)) << run.finish().err;
  cut_link_of(run.processes().at(1));
  const Outcome outcome = run.finish();
  ASSERT_EQ(outcome.status, 0) << outcome.err;
  EXPECT_THAT(outcome.err, AllOf(HasSubstr("not enough memory"), HasSubstr("--layout auto")));
  EXPECT_THAT(run.losses(), Pointwise(DoubleNear(1e-4), alone.losses()));
}

// Its ranks miss nobody among themselves, and hold the run's folder.
TEST(Hosts, ASpareTakesOverFromTheOnlyOne) {
  SKIP_WITHOUT_HOSTS();
  SmallRun run;
  write_file(run.folder / "hosts", "node0 slots=2\nnode1 slots=2 # spare\n");
  EXPECT_THAT(after_a_cut(run, "--mesh a:2 --hostfile " + quote(run.folder / "hosts"), 0).err,
              HasSubstr("going on with node1:2, on the mesh a:2"));
  EXPECT_EQ(run.summary()["nodes"][0]["host"], "node1");
}

// Its rank 0 cannot be killed from outside, and keeps the lock.
TEST(Hosts, OneThatFreezesLosesTheRunsFolderForGood) {
  SKIP_WITHOUT_HOSTS();
  SmallRun run;
  run.start(
      "--steps 150 --mesh a:1 --hosts node0,node1 --restarts 1 --timeout 3 --checkpoint-every 10",
      beside_hosts(2) + "env WEFT_SLOW_LOADER_MS=50 ");
  ASSERT_TRUE(run.wait_for_step(15));
  const int frozen = run.processes().at(0);
  const std::string both = fmt::format("{0} $(ps -o ppid= {0})", frozen);
  test::run("kill -STOP " + both);
  cut_link_of(frozen);
  // It wakes while the new job is training.
  EXPECT_TRUE(run.wait_for_step(60));
  test::run("kill -CONT " + both);
  const Outcome outcome = run.finish();
  ASSERT_EQ(outcome.status, 0) << outcome.err;
  EXPECT_THAT(outcome.err, HasSubstr("from the lost job"));
  const SmallRun alone;
  ASSERT_EQ(alone.train("--steps 150").status, 0);
  EXPECT_EQ(run.losses(), alone.losses());
  EXPECT_TRUE(run.state() == alone.state());
  EXPECT_THAT(run.processes(), IsEmpty());
}

TEST(Hosts, WhoseRanksAloneAreToldToStopStartAgain) {
  SKIP_WITHOUT_HOSTS();
  SmallRun run;
  run.start("--steps 60 --hosts node0,node1 --restarts 1",
            beside_hosts(2) + "env WEFT_SLOW_LOADER_MS=50 ");
  ASSERT_TRUE(run.wait_for_step(2));
  run.signal(1, SIGTERM);
  ASSERT_EQ(run.finish().status, 0);
  EXPECT_THAT(run.summary()["restarts"][0]["cause"], HasSubstr("a signal"));
  EXPECT_EQ(run.summary()["steps_repeated"], 0);
}

TEST(Hosts, AreCheckedBeforeTheJobStarts) {
  SKIP_WITHOUT_HOSTS();
  const SmallRun run;
  const auto refusal = [&](const std::string& options) {
    const Outcome outcome = run.train("--steps 2 " + options, beside_hosts(2));
    EXPECT_EQ(outcome.status, 2);
    EXPECT_EQ(count_of(outcome.err, "weft: error:"), 1) << outcome.err;
    return outcome.err;
  };
  EXPECT_THAT(refusal("--hosts node0,node7"), HasSubstr("node7 does not answer"));
  EXPECT_THAT(refusal("--hosts node0,node1 --mesh a:3"), HasSubstr("node0:1,node1:1 have 2 slots"));
  EXPECT_THAT(refusal("--hosts node0,node1 --layout nonesuch:all"), HasSubstr("nonesuch"));
}

}  // namespace
}  // namespace weft::test
