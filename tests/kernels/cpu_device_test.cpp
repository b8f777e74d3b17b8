// The CPU device around its kernels, and whether the harness notices a faulty one.
#include "runtime/device/cpu/cpu_device.h"

#include <gmock/gmock.h>

#include <chrono>
#include <cstring>
#include <thread>

#include "tests/kernels/builder.h"
#include "tests/support/support.h"

namespace weft::test {
namespace {

using namespace kernels;
using enum DType;
using testing::HasSubstr;

constexpr int64_t kCount = 40000;

// Adds the input to the state, and outputs the state's sum.
Program accumulator() {
  const View state = dense_view(0, f32, {kCount}), input{1, f32, 0, {kCount}, {0}};
  const Map add{{{{Fn::input}, {Fn::input, {1}}, {Fn::add, {0, 1}}}, {2}}};
  const Reduce sum{identity_expr(), Reduction::sum, 1};
  return {.buffers = {{Region::state, 4 * kCount}, {Region::input, 4}, {Region::output, 4}},
          .instructions = {{Call{add, {state, input}, {state}}},
                           {Wait{}},
                           {Call{sum, {state}, {dense_view(2, f32, {})}}}},
          .input_bytes = 4,
          .output_bytes = 4};
}

void launch(Executable& executable, float value) {
  std::memcpy(executable.input().data(), &value, sizeof value);
  executable.launch();
}

float output_of(const RunResult& result) {
  float value = 0;
  std::memcpy(&value, result.output.data(), sizeof value);
  return value;
}

TEST(CpuDevice, KeepsRunsInFlightApartAndWakesSleepingThreads) {
  Cluster cluster;
  const auto device = make_cpu_device(cluster, 4);
  device->reserve(4 * kCount, 0);
  const auto executable = device->load(accumulator(), true);
  EXPECT_EQ(device->allocated_bytes(), 4 * kCount + 8 * kRunsInFlight);
  launch(*executable, 1);
  std::this_thread::sleep_for(std::chrono::milliseconds(50));
  launch(*executable, 2);
  EXPECT_THAT(error_of([&] { executable->launch(); }), HasSubstr("Too many runs"));
  EXPECT_EQ(output_of(executable->finish()), kCount);
  const RunResult second = executable->finish();
  EXPECT_EQ(output_of(second), 3 * kCount);
  ASSERT_EQ(second.spans.size(), 3);
  EXPECT_GT(second.spans[2].end, second.spans[0].end);
  EXPECT_GE(second.seconds, second.spans[2].end);
}

TEST(CpuDevice, SaysWhatItCannotDo) {
  Cluster cluster;
  EXPECT_THAT(error_of([&] { make_cpu_device(cluster, 0); }), HasSubstr("from 1 to 1024"));
  setenv("WEFT_CPU_ISA", "sse3", 1);
  EXPECT_THAT(error_of([&] { make_cpu_device(cluster, 1); }), HasSubstr("WEFT_CPU_ISA is 'sse3'"));
  unsetenv("WEFT_CPU_ISA");
  const auto device = make_cpu_device(cluster, 1);
  EXPECT_THAT(error_of([&] { device->load(accumulator(), false); }), HasSubstr("more memory"));
  EXPECT_THAT(error_of([&] { device->reserve(int64_t{1} << 60, 0); }),
              HasSubstr("Cannot allocate"));
}

// A CPU device that changes each call before it runs it.
class Faulty : public Device {
 public:
  explicit Faulty(std::function<void(Call&)> fault) : fault_(std::move(fault)) {}

  Backend backend() const override { return Backend::cpu; }
  std::string description() const override { return "faulty"; }
  std::vector<std::string> versions() const override { return {}; }
  double peak_flops(DType, bool) const override { return 0; }
  int64_t free_bytes() const override { return 0; }
  int64_t allocated_bytes() const override { return 0; }
  void reserve(int64_t state, int64_t arena) override { real_->reserve(state, arena); }
  void write_state(int64_t at, std::span<const std::byte> bytes) override {
    real_->write_state(at, bytes);
  }
  void read_state(int64_t at, std::span<std::byte> bytes) override { real_->read_state(at, bytes); }
  std::unique_ptr<Executable> load(const Program& program, bool profile) override {
    Program changed = program;
    fault_(std::get<Call>(changed.instructions[0].work));
    return real_->load(changed, profile);
  }

 private:
  std::function<void(Call&)> fault_;
  Cluster cluster_;
  std::unique_ptr<Device> real_ = make_cpu_device(cluster_, 1);
};

TEST(KernelHarness, CatchesPlantedFaults) {
  Cases cases;
  Builder(cases, "copy", Map{identity_expr()}).in(f32, {9}).out(f32, {9});
  const auto verdict = [&](std::function<void(Call&)> fault) {
    Faulty device(std::move(fault));
    return check(device, cases[0]);
  };
  const auto with_length = [](int64_t n) {
    return [n](Call& call) { call.inputs[0].extents = call.outputs[0].extents = {n}; };
  };
  EXPECT_EQ(verdict(with_length(9)), "");
  EXPECT_THAT(verdict(with_length(8)), HasSubstr("element 8 of output 0"));
  EXPECT_THAT(verdict([](Call& call) { call.inputs[0].offset = 1; }), HasSubstr("element 0"));
  const auto overruns = [](Call& call) {
    std::get<Map>(call.kernel).expr.results = {0, 0};
    call.outputs.push_back(dense_view(1, f32, {9}, 9));
  };
  EXPECT_THAT(verdict(overruns), HasSubstr("in no output"));
}

}  // namespace
}  // namespace weft::test
