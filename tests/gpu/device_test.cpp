// The CUDA device: runs in flight, profiles, memory, collectives and giving up.
#include <gmock/gmock.h>

#include <cstring>

#include "tests/support/gpus.h"

namespace weft::test {
namespace {

using namespace kernels;
using testing::HasSubstr;

// Adds its input to the state, and gives out the new state.
Program accumulation() {
  const auto view = [](int buffer) { return dense_view(buffer, DType::f32, {1}); };
  const Expr add{{{Fn::input, {0}}, {Fn::input, {1}}, {Fn::add, {0, 1}}}, {2}};
  return {.buffers = {{Region::input, 4}, {Region::state, 4}, {Region::output, 4}},
          .instructions = {{Call{Map{add}, {view(0), view(1)}, {view(1)}}, "add"},
                           {Call{Map{identity_expr()}, {view(1)}, {view(2)}}, "copy"}},
          .input_bytes = 256,
          .output_bytes = 256};
}

class Gpu : public testing::Test {
 protected:
  Gpu() { device->reserve(256, 512); }

  static void launch(Executable& executable, float x) {
    std::memcpy(executable.input().data(), &x, sizeof x);
    executable.launch();
  }
  static float value_of(const RunResult& result) {
    float x = 0;
    std::memcpy(&x, result.output.data(), sizeof x);
    return x;
  }

  Cluster cluster;
  std::unique_ptr<Device> device = open_gpu(cluster);
};

TEST_F(Gpu, GivesEachRunInFlightItsOwnInputAndOutput) {
  const auto executable = device->load(accumulation(), false);
  launch(*executable, 1);
  for (int run = 2; run <= 20; ++run) {
    launch(*executable, static_cast<float>(run));
    EXPECT_EQ(value_of(executable->finish()), run * (run - 1) / 2);
  }
  float state = 0;
  device->read_state(0, std::as_writable_bytes(std::span(&state, 1)));
  EXPECT_EQ(state, 210) << "the state is read after the run in flight";
  EXPECT_EQ(value_of(executable->finish()), 210);
}

TEST_F(Gpu, ReportsSpansInOrder) {
  const auto executable = device->load(accumulation(), true);
  for (int run = 0; run < 3; ++run) {
    launch(*executable, 1);
    const RunResult result = executable->finish();
    ASSERT_EQ(result.spans.size(), 2);
    const std::vector<double> times = {0,
                                       result.spans[0].begin,
                                       result.spans[0].end,
                                       result.spans[1].begin,
                                       result.spans[1].end,
                                       result.seconds};
    EXPECT_TRUE(std::is_sorted(times.begin(), times.end()));
    EXPECT_GT(result.seconds, 0);
  }
}

TEST_F(Gpu, AllocatesWhatThePlanSays) {
  auto executable = device->load(accumulation(), false);
  EXPECT_EQ(device->allocated_bytes(), 256 + 512 + kRunsInFlight * 512);
  launch(*executable, 1);
  executable.reset();
  EXPECT_EQ(device->allocated_bytes(), 256 + 512);
}

TEST_F(Gpu, NamesTheSizeThatDoesNotFit) {
  EXPECT_THAT(error_of([&] { device->reserve(5'000'000'000'000, 0); }),
              testing::ContainsRegex("allocating 5.* TB on the GPU: out of memory"));
  device->reserve(256, 0);
  EXPECT_EQ(device->allocated_bytes(), 256);
}

TEST(GpuCollectives, MatchPlainLoops) {
  for (int ranks : {2, 3, 4}) {
    const Outcome outcome = run(on_gpus(ranks) + on_ranks(ranks) + gpu_scenario("collectives"));
    EXPECT_EQ(outcome.out, "right\n") << outcome.err;
    EXPECT_EQ(outcome.status, 0);
  }
}

TEST(GpuCollectives, CrossHostsHoweverRanksWereDealt) {
  SKIP_WITHOUT_EMULATOR();
  SKIP_WITHOUT_HOSTS();
  const Outcome outcome =
      run(on_hosts(2, 2) + "--map-by node " + on_emulated_gpus(2) + gpu_scenario("collectives"));
  EXPECT_EQ(outcome.out, "right\n") << outcome.err;
}

TEST(GpuCollectives, GiveUpOnARankThatStaysAway) {
  const Outcome outcome = run(on_gpus(2) + on_ranks(2) + gpu_scenario("absent"), 120);
  EXPECT_EQ(outcome.status, 1);
  EXPECT_THAT(outcome.err, HasSubstr("waited 3 s for all_reduce over all of second"));
  EXPECT_EQ(count_of(outcome.err, "error"), 1) << outcome.err;
}

}  // namespace
}  // namespace weft::test
