// Runs the scenarios of scenario_ranks.cpp.
#pragma once

#include <gtest/gtest.h>

#include "tests/support/ranks.h"

namespace weft::test {

constexpr const char* kHydraKillsAtOnce =
    "MPICH's launcher leaves no rank alive to name a dead one";

inline std::string scenario(const std::string& words) {
  return quote(build_path("tests/bin/scenario_ranks")) + " " + words;
}

// With Open MPI 4's own default, which leaves the survivors of a killed rank a second to speak.
inline Outcome run_with_grace(const std::string& command) {
  return run("OMPI_MCA_odls_base_sigkill_timeout=1 " + command, 60);
}

// Runs a job that must fail with one message, and gives its stderr, without the paragraph
// between two rules that Open MPI 5's mpirun adds to any failure.
inline std::string failure(const std::string& command, int status) {
  const Outcome outcome = run_with_grace(command);
  EXPECT_EQ(outcome.status, status) << outcome.err;
  EXPECT_EQ(count_of(outcome.err, "weft: error:"), 1) << outcome.err;
  const size_t rule = outcome.err.find("--------");
  return command.find("RELAUNCH") == std::string::npos ? outcome.err.substr(0, rule) : outcome.err;
}

}  // namespace weft::test
