// Runs checks on each instruction set that this processor has.
#pragma once

#include <gtest/gtest.h>

#include <cstdlib>

#include "kernels/cpu/processor.h"
#include "runtime/device/cpu/cpu_device.h"
#include "tests/kernels/builder.h"

namespace weft::test {

inline void on_each_set(const std::function<void()>& action) {
  for (const std::string& set : kernels::cpu::instruction_sets()) {
    SCOPED_TRACE(set);
    setenv("WEFT_CPU_ISA", set.c_str(), 1);
    action();
  }
  unsetenv("WEFT_CPU_ISA");
}

inline void check_everywhere(const Cases& cases, const std::vector<int>& thread_counts) {
  ASSERT_FALSE(cases.empty());
  Cluster cluster;
  on_each_set([&] {
    for (int threads : thread_counts) {
      const auto device = make_cpu_device(cluster, threads);
      for (const KernelCase& test : cases) EXPECT_EQ(check(*device, test), "") << threads;
    }
  });
}

}  // namespace weft::test
