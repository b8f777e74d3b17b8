// The hosts that --hosts or --hostfile names.
#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "runtime/cluster/mpirun.h"

namespace weft {

constexpr int kMostRanksOnAHost = 256;

// In both, a host that is named once and without a number gets 0 slots, which leaves them to its
// GPUs. The slots of a host that is named again add up, with 1 for each name without a number.

// "a:8,b:8"
std::vector<Host> parse_hosts(const std::string& text);
// A line is "a slots=8" as for Open MPI, "a:8" as for MPICH, or "a". A # starts a comment.
std::vector<Host> read_hostfile(const std::filesystem::path& path);

int slots_of(const std::vector<Host>& hosts);
// The first `ranks` slots.
std::vector<Host> first_slots(std::vector<Host> hosts, int ranks);
// As parse_hosts reads it.
std::string to_string(const std::vector<Host>& hosts);

}  // namespace weft
