#include "runtime/cluster/resources.h"

#include <sched.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>
#include <fstream>
#include <limits>
#include <optional>

namespace weft {
namespace {

namespace fs = std::filesystem;

// The folders of this process's cgroups and of their ancestors, in both versions of cgroups.
std::vector<fs::path> cgroups(const fs::path& root, const std::string& controller) {
  std::vector<fs::path> folders;
  std::ifstream file(root / "proc/self/cgroup");
  std::string id, controllers, path;
  while (std::getline(file, id, ':') && std::getline(file, controllers, ':') &&
         std::getline(file, path)) {
    fs::path folder = root / "sys/fs/cgroup";
    if (!controllers.empty()) {
      if (("," + controllers + ",").find("," + controller + ",") == std::string::npos) continue;
      folder /= controller;
    }
    folders.push_back(folder);
    for (const fs::path& name : fs::path(path).relative_path()) folders.push_back(folder /= name);
  }
  return folders;
}

// The number that opens a file, or that follows the word `key` in it. "max" is no number.
std::optional<int64_t> read_number(const fs::path& path, const std::string& key = "") {
  std::ifstream file(path);
  for (std::string word; word != key && file >> word;) {
  }
  int64_t number = 0;
  return file >> number ? std::optional(number) : std::nullopt;
}

}  // namespace

std::string affinity() {
  cpu_set_t set;
  if (sched_getaffinity(0, sizeof set, &set) != 0) return "1";
  std::string cpus;
  for (int cpu = 0; cpu < CPU_SETSIZE; ++cpu) cpus += CPU_ISSET(cpu, &set) ? '1' : '0';
  return cpus.substr(0, cpus.rfind('1') + 1);
}

double cpu_quota(const fs::path& root) {
  double cpus = std::numeric_limits<double>::infinity();
  for (const fs::path& folder : cgroups(root, "cpu")) {
    double quota = 0, period = 0;
    if (!(std::ifstream(folder / "cpu.max") >> quota >> period)) {
      quota = read_number(folder / "cpu.cfs_quota_us").value_or(0);
      period = read_number(folder / "cpu.cfs_period_us").value_or(0);
    }
    if (quota > 0 && period > 0) cpus = std::min(cpus, quota / period);
  }
  return cpus;
}

int64_t available_memory(const fs::path& root) {
  const auto kilobytes = read_number(root / "proc/meminfo", "MemAvailable:");
  int64_t bytes = kilobytes ? *kilobytes * 1024 : std::numeric_limits<int64_t>::max();
  for (const fs::path& folder : cgroups(root, "memory")) {
    const bool version1 = fs::exists(folder / "memory.limit_in_bytes");
    const auto limit = read_number(folder / (version1 ? "memory.limit_in_bytes" : "memory.max"));
    const auto used = read_number(folder / (version1 ? "memory.usage_in_bytes" : "memory.current"));
    if (!limit || !used) continue;
    // Cached files count as used, but give way.
    int64_t held = *used;
    for (const char* key : {"active_file", "inactive_file"}) {
      held -= read_number(folder / "memory.stat", std::string(version1 ? "total_" : "") + key)
                  .value_or(0);
    }
    bytes = std::clamp<int64_t>(*limit - std::max<int64_t>(held, 0), 0, bytes);
  }
  return bytes;
}

int threads_for(int local_rank, const std::vector<std::string>& affinities, double quota) {
  const std::string& mine = affinities[local_rank];
  double cpus = 0;
  for (size_t cpu = 0; cpu < mine.size(); ++cpu) {
    if (mine[cpu] != '1') continue;
    cpus +=
        1.0 / std::count_if(affinities.begin(), affinities.end(), [&](const std::string& other) {
          return cpu < other.size() && other[cpu] == '1';
        });
  }
  return std::max(1, static_cast<int>(std::min(cpus, quota / affinities.size()) + 1e-6));
}

double seconds_queued() {
  double running = 0, queued = 0;
  std::ifstream("/proc/thread-self/schedstat") >> running >> queued;
  return queued / 1e9;
}

int64_t number_from_environment(const char* name, int64_t fallback) {
  const char* text = std::getenv(name);
  if (text == nullptr) return fallback;
  char* end = nullptr;
  const int64_t number = std::strtoll(text, &end, 10);
  return end == text ? fallback : number;
}

std::string host_name() {
  char name[256] = "";
  return gethostname(name, sizeof name - 1) == 0 && name[0] != 0 ? name : "localhost";
}

}  // namespace weft
