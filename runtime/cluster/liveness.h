// What ranks tell each other of themselves, and the verdicts drawn from it. No clocks, no MPI.
#pragma once

#include <algorithm>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

namespace weft {

enum class Condition : uint8_t {
  alive,
  failed,  // It has thrown.
  dead,    // Its process has gone, as a neighbour saw.
  ending,  // It orders all to exit with `status`.
};

struct Heartbeat {
  Condition condition = Condition::alive;
  int rank = 0;
  int status = 0;
  int64_t step = 0;
  int64_t moves = 0;  // Grows whenever a wait begins or ends.
  std::string text;   // What it waits for, or its error.

  std::string encode() const;
  static Heartbeat decode(const std::string& bytes);
};

// What one rank knows of another.
struct Record {
  std::string name;  // "rank 3 on gpu-a"
  Heartbeat last;
  double silent_seconds = 0;
  double still_seconds = 0;  // Since `moves` last grew.
};

// "rank 1 on a, rank 2 on b and 5 more".
std::string list_ranks(const std::vector<Record>& records, const std::vector<int>& ranks);

// "At step 12, rank 0 on a waits for all_reduce over data of fc1.weight.", of a rank that is not
// `lost`. Of several it picks `witness` if that waits.
std::string describe_wait(const std::vector<Record>& records, const std::vector<int>& lost,
                          int witness);

// The one message for the ranks that have failed, of which there is at least one.
Heartbeat summarize_failures(const std::vector<Record>& records);

// Ranks that answer but do not move get ten timeouts, and at least ten minutes.
inline double stall_seconds(double timeout) { return std::max(10 * timeout, 600.0); }

// A message if all ranks answer, but in the middle of training none has moved for `seconds`.
std::optional<std::string> find_stall(const std::vector<Record>& records, double seconds);

}  // namespace weft
