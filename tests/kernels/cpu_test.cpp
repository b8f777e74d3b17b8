// Every case of the table, on each instruction set that this processor runs.
#include <gtest/gtest.h>

#include <cstdlib>

#include "kernels/cpu/processor.h"
#include "runtime/device/cpu/cpu_device.h"
#include "tests/kernels/cases.h"

namespace weft::test {
namespace {

class CpuKernels : public testing::TestWithParam<std::string> {
  void TearDown() override { unsetenv("WEFT_CPU_ISA"); }
};

TEST_P(CpuKernels, MatchTheReference) {
  Cluster cluster;
  const std::vector<KernelCase> cases = kernel_cases(GetParam());
  ASSERT_FALSE(cases.empty());
  for (const std::string& set : kernels::cpu::instruction_sets()) {
    setenv("WEFT_CPU_ISA", set.c_str(), 1);
    for (int threads : {1, 3}) {
      const auto device = make_cpu_device(cluster, threads);
      for (const KernelCase& test : cases) {
        EXPECT_EQ(check(*device, test), "") << device->description();
      }
    }
  }
}

INSTANTIATE_TEST_SUITE_P(, CpuKernels, testing::ValuesIn(kernel_families()),
                         [](const auto& family) { return family.param; });

}  // namespace
}  // namespace weft::test
