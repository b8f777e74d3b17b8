// Real jobs of several ranks, on good days and bad.
#include <gmock/gmock.h>

#include "layouts/messages.h"
#include "runtime/cluster/linked_mpi.h"
#include "tests/runtime/cluster/scenarios.h"

namespace weft::test {
namespace {

using ::testing::HasSubstr;
using ::testing::MatchesRegex;

std::string collectives() { return quote(build_path("tests/bin/collectives_ranks")); }

TEST(Collectives, MatchPlainLoopsOnOneHost) {
  for (const std::string& launcher : {std::string(), on_ranks(2), on_ranks(5)}) {
    const Outcome outcome = run(launcher + collectives());
    EXPECT_EQ(outcome.out, "right on 1 hosts\n") << outcome.err;
  }
}

TEST(Collectives, MatchPlainLoopsOnSeveralHosts) {
  SKIP_WITHOUT_HOSTS();
  const Outcome outcome = run(on_hosts(3, 2) + collectives());
  EXPECT_EQ(outcome.out, "right on 3 hosts\n") << outcome.err;
}

TEST(Cluster, NumbersRanksHostByHostHoweverTheyWereDealt) {
  SKIP_WITHOUT_HOSTS();
  EXPECT_EQ(run(on_hosts(2, 2) + "--map-by node " + scenario("describe")).out,
            "rank 0 on node0/2/3, rank 1 on node0/2/3, rank 2 on node1/2/3, rank 3 on node1/2/3\n");
}

TEST(SharedMemory, IsNotLimitedByDevShm) {
  SKIP_WITHOUT_HOSTS();
  const std::string small = "NODE_SETUP='mount -o remount,size=10m /dev/shm' " + on_hosts(1, 2);
  EXPECT_EQ(run(small + scenario("describe")).status, 0);
  // Ranks that cannot see each other's processes do need /dev/shm.
  const std::string apart = "env OMPI_MCA_btl=self,tcp unshare --pid --fork --mount-proc ";
  EXPECT_EQ(run(on_hosts(1, 2) + apart + scenario("describe")).status, 0);
  EXPECT_THAT(failure(small + apart + scenario("describe"), 1), HasSubstr("Enlarge /dev/shm"));
}

TEST(SharedMemory, RefusesMoreThanThereIs) {
  EXPECT_THAT(failure(on_ranks(2) + scenario("hoard"), 1), HasSubstr("of memory is free"));
}

TEST(Errors, OfAllRanksArePrintedOnceWithoutARank) {
  EXPECT_EQ(failure(scenario("refuse"), 2), "weft: error: bad input\n");
  EXPECT_EQ(failure(on_ranks(3) + scenario("together"), 2), "weft: error: bad input\n");
}

TEST(Errors, OfOneRankEndTheOthersAndNameIt) {
  EXPECT_THAT(failure(on_ranks(3) + scenario("throw 2"), 1),
              MatchesRegex("weft: error: rank 2 on .*, at step 3: it broke\n"));
  EXPECT_THAT(failure(on_ranks(3) + scenario("together 1"), 2),
              MatchesRegex("weft: error: rank 1 on .*: bad input\n"));
}

TEST(Errors, ShowHowRanksDiffer) {
  EXPECT_THAT(failure(on_ranks(3) + scenario("differ 2"), 2),
              MatchesRegex(".*rank 2 .*same settings.* 'lr: 2' where rank 0 .* 'lr: 1'\n"));
}

TEST(Liveness, NamesAKilledRank) {
  if (!linked_mpi().is_open_mpi()) GTEST_SKIP() << kHydraKillsAtOnce;
  EXPECT_THAT(failure(on_ranks(3) + scenario("kill 0"), 137),
              MatchesRegex(".*rank 0 on .* has died.*At step 3, rank 1 .* waits for a barrier.*"));
}

TEST(Liveness, NamesAFrozenFirstRank) {
  EXPECT_THAT(failure(on_ranks(3) + scenario("freeze 0"), 1), HasSubstr("no answer from rank 0"));
}

TEST(Liveness, DoesNotBlameASlowRank) {
  const Outcome outcome = run(on_ranks(2) + scenario("slow 1"));
  EXPECT_EQ(outcome.status, 0) << outcome.err;
}

TEST(Liveness, NamesTheRanksBehindACutLink) {
  SKIP_WITHOUT_HOSTS();
  EXPECT_THAT(failure(on_hosts(2, 2) + scenario("cut 2"), 1),
              HasSubstr("no answer from rank 2 on node1, rank 3 on node1"));
}

TEST(StopRequests, StopAllRanksAtOneStep) {
  const Outcome outcome = run(on_ranks(3) + scenario("term 1"));
  EXPECT_EQ(outcome.status, 75);
  EXPECT_EQ(count_of(outcome.out, "stopped at 3\n"), 3);
}

}  // namespace
}  // namespace weft::test
