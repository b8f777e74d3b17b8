// Runs kernel cases on a GPU.
#pragma once

#include <gtest/gtest.h>

#include "tests/kernels/builder.h"
#include "tests/support/gpus.h"

namespace weft::test {

// An environment variable, for the length of a scope.
class Setting {
 public:
  Setting(const char* name, const char* value) : name_(name) { setenv(name, value, 1); }
  ~Setting() { unsetenv(name_); }
  Setting(const Setting&) = delete;
  Setting& operator=(const Setting&) = delete;

 private:
  const char* name_;
};

// Expects every case to be right on a newly opened GPU, and gives what that printed.
inline std::string warnings_of(const Cases& cases) {
  EXPECT_FALSE(cases.empty());
  Cluster cluster;
  const auto device = open_gpu(cluster);
  testing::internal::CaptureStderr();
  for (const KernelCase& test : cases) {
    EXPECT_NO_THROW(EXPECT_EQ(check(*device, test), "") << device->description()) << test.name;
  }
  return testing::internal::GetCapturedStderr();
}

}  // namespace weft::test
