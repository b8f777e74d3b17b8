// The CPUs and the memory that this process may use, inside a container or a scheduler's job too.
#pragma once

#include <cstdint>
#include <filesystem>
#include <string>
#include <vector>

namespace weft {

// One character for each CPU: '1' if this process may run on it, else '0'.
std::string affinity();

// How many CPUs' worth of time the cgroups allow, or infinity. `root` stands for "/".
double cpu_quota(const std::filesystem::path& root = "/");

// The bytes that could be taken without swapping or passing a cgroup's limit.
int64_t available_memory(const std::filesystem::path& root = "/");

// The threads for one of a host's ranks, given all their affinities and the quota that they share.
int threads_for(int local_rank, const std::vector<std::string>& affinities, double quota);

// How long this thread has been ready to run but kept off the CPUs, or 0 if Linux does not say.
double seconds_queued();

// The number in an environment variable, or `fallback`.
int64_t number_from_environment(const char* name, int64_t fallback);

std::string host_name();

}  // namespace weft
