// The decisions that need no second process: threads, memory, GPUs, and whom to blame.
#include <gmock/gmock.h>

#include <cmath>
#include <thread>

#include "runtime/cluster/liveness.h"
#include "runtime/cluster/resources.h"
#include "runtime/device/gpu_assignment.h"
#include "tests/support/support.h"

namespace weft::test {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::IsEmpty;
using ::testing::Optional;

TEST(Threads, DivideTheGrantedCpus) {
  EXPECT_EQ(threads_for(0, {"111111", "111111", "111111"}, HUGE_VAL), 2);
  EXPECT_EQ(threads_for(1, {"1", "0111"}, HUGE_VAL), 3);
  EXPECT_EQ(threads_for(0, {"11111111", "11111111"}, 4.5), 2);
  EXPECT_EQ(threads_for(2, {"11", "11", "11"}, 0.5), 1);
}

TEST(Cgroups, OfVersion2LimitThroughAnyAncestor) {
  const ScratchFolder root;
  write_file(root / "proc/self/cgroup", "0::/job/step\n");
  write_file(root / "proc/meminfo", "MemTotal: 9 kB\nMemAvailable:   8 kB\n");
  EXPECT_EQ(cpu_quota(root.path()), HUGE_VAL);
  EXPECT_EQ(available_memory(root.path()), 8192);
  write_file(root / "sys/fs/cgroup/job/cpu.max", "250000 100000\n");
  write_file(root / "sys/fs/cgroup/job/step/cpu.max", "max 100000\n");
  write_file(root / "sys/fs/cgroup/job/memory.max", "5000\n");
  write_file(root / "sys/fs/cgroup/job/memory.current", "4000\n");
  write_file(root / "sys/fs/cgroup/job/memory.stat", "inactive_file 700\nactive_file 300\n");
  EXPECT_EQ(cpu_quota(root.path()), 2.5);
  EXPECT_EQ(available_memory(root.path()), 2000);
}

TEST(Cgroups, OfVersion1LimitAContainerThatSeesOnlyItsOwn) {
  const ScratchFolder root;
  write_file(root / "proc/self/cgroup", "3:cpuset:/x\n2:cpu,cpuacct:/docker/x\n");
  write_file(root / "sys/fs/cgroup/cpu/cpu.cfs_quota_us", "300000\n");
  write_file(root / "sys/fs/cgroup/cpu/cpu.cfs_period_us", "100000\n");
  EXPECT_EQ(cpu_quota(root.path()), 3);
}

TEST(SharedCounter, WakesASleeperAndGivesUpInTime) {
  SharedCounter counter;
  EXPECT_FALSE(counter.wait_for(1, 0.01));
  std::thread adder([&] {
    std::this_thread::sleep_for(std::chrono::milliseconds(20));
    counter.add(2);
  });
  counter.wait_for(2);  // Without a wake-up this sleeps for an hour, and CTest ends it.
  EXPECT_EQ(counter.value(), 2);
  adder.join();
}

std::vector<int> assign(const std::vector<Node>& nodes, const std::vector<GpuView>& views) {
  return assign_gpus(nodes, views, DeviceChoice::automatic);
}

TEST(Gpus, GoOneToEachRank) {
  const GpuView both{{"A", "B"}};
  EXPECT_THAT(assign({{"a", {0, 1}}, {"b", {2, 3}}}, {both, both, both, both}),
              ElementsAre(0, 1, 0, 1));
  EXPECT_THAT(assign({{"a", {0, 1}}}, {{{"B"}}, {{"A"}}}), ElementsAre(0, 0));
  EXPECT_THAT(assign({{"a", {0, 1}}}, {both, {{"A"}}}), ElementsAre(1, 0));
}

TEST(Gpus, AreNotSharedUnlessATestAsks) {
  const std::vector<GpuView> views(2, GpuView{{"GPU-1"}});
  EXPECT_THAT(error_of([&] {
                assign({{"a", {0, 1}}}, views);
              }),
              HasSubstr("On a, 2 ranks (0, 1) see only 1 GPU (GPU-1)"));
  EXPECT_THAT(assign_gpus({{"a", {0, 1}}}, views, DeviceChoice::cuda, true), ElementsAre(0, 0));
}

TEST(Gpus, AreNeverGivenUpQuietly) {
  const GpuView none{{}, "no driver"}, one{{"A"}}, unusable{{}, "no module", true};
  const std::vector<Node> two = {{"a", {0}}, {"b", {1}}};
  EXPECT_THAT(assign(two, {none, none}), IsEmpty());
  EXPECT_THAT(assign_gpus(two, {one, one}, DeviceChoice::cpu), IsEmpty());
  EXPECT_THAT(error_of([&] {
                assign(two, {one, none});
              }),
              HasSubstr("Rank 1 on b has no working GPU, though other ranks have: no driver"));
  EXPECT_THAT(error_of([&] { assign(two, {unusable, unusable}); }), HasSubstr("no module"));
  EXPECT_THAT(error_of([&] {
                assign_gpus(two, {none, none}, DeviceChoice::cuda);
              }),
              HasSubstr("Rank 0 on a has no working GPU: no driver"));
}

TEST(Stalls, BlameTheRankThatOthersWaitFor) {
  std::vector<Record> records = {
      {"zero", {.rank = 0, .step = 7, .text = "all_reduce of w"}, 0, 700},
      {"one", {.rank = 1, .step = 7}, 0, 700}};
  EXPECT_THAT(
      find_stall(records, 600),
      Optional(std::string("one answered, but kept the others waiting for 600 s. At step 7, "
                           "zero waits for all_reduce of w.")));
  records[1].last.text = "all_gather of v";
  EXPECT_THAT(find_stall(records, 600), Optional(HasSubstr("all ranks have waited")));
  records[1].still_seconds = 5;
  EXPECT_EQ(find_stall(records, 600), std::nullopt);
}

}  // namespace
}  // namespace weft::test
