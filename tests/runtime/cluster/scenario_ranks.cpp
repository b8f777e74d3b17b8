// Run under mpirun: `scenario_ranks NAME [RANK]` plays one good or bad turn of events on RANK.
// With RELAUNCH set, it starts three ranks itself.
#include <unistd.h>

#include <csignal>
#include <cstdlib>
#include <thread>

#include "layouts/messages.h"
#include "runtime/cluster/cluster.h"
#include "runtime/cluster/relaunch.h"
#include "runtime/cluster/stop_requests.h"

namespace weft {
namespace {

void describe(Cluster& cluster) {
  const SharedMemory memory = cluster.share(32 << 20);
  auto& arrivals = *reinterpret_cast<SharedCounter*>(memory.data());
  arrivals.add();
  arrivals.wait_for(cluster.local_size());
  const std::string word = cluster.broadcast(std::to_string(cluster.rank()), cluster.size() - 1);
  const auto all = cluster.all_gather(
      fmt::format("{}/{}/{}", cluster.name_of(cluster.rank()), arrivals.value(), word));
  if (cluster.rank() == 0) fmt::print("{}\n", join(all));
}

void misbehave(const std::string& name) {
  if (name == "throw") fail("it broke");
  if (name == "refuse") refuse("bad input");
  if (name == "kill") raise(SIGKILL);
  if (name == "freeze") raise(SIGSTOP);
  if (name == "term") raise(SIGTERM);
  if (name == "slow") std::this_thread::sleep_for(std::chrono::seconds(3));
  if (name == "cut" && std::system("ip link set eth0 down") != 0) fail("cannot cut the link");
}

int play(Cluster& cluster, const std::string& name, int culprit) {
  const bool guilty = culprit == cluster.rank() || culprit < 0;
  cluster.set_timeout(2);
  if (name == "describe") describe(cluster);
  if (name.starts_with("say ") && cluster.rank() == 0) fmt::print("{}\n", name);
  if (name == "hoard") cluster.share(int64_t{1} << 46);
  if (name == "differ") cluster.require_same("settings", guilty ? "a\nlr: 2\nb" : "a\nlr: 1\nb");
  if (name == "together") cluster.together([&] { misbehave(guilty ? "refuse" : ""); });

  StopRequests stop(cluster);
  if (name == "idle" || name == "deaf") {
    cluster.barrier();
    if (cluster.rank() == 0) fmt::print(stderr, "ready\n");
    while (!stop.agreed() || name == "deaf")
      std::this_thread::sleep_for(std::chrono::milliseconds(10));
    // Longer than mpirun would leave after a SIGTERM of its own.
    std::this_thread::sleep_for(std::chrono::milliseconds(1200));
    if (cluster.rank() == 0) fmt::print("saved\n");
    return cluster.end_with(kStoppedStatus);
  }
  for (int step = 1; step <= 5; ++step) {
    cluster.set_step(step);
    if (step == 3 && guilty) misbehave(name);
    if (stop.agreed()) {
      fmt::print("stopped at {}\n", step);
      return cluster.end_with(kStoppedStatus);
    }
  }
  return 0;
}

}  // namespace
}  // namespace weft

int main(int argc, char** argv) try {
  if (std::getenv("RELAUNCH") != nullptr && !weft::Cluster::launched()) {
    weft::relaunch(3, {argv, argv + argc});
  }
  weft::Cluster cluster;
  try {
    return weft::play(cluster, argv[1], argc > 2 ? std::stoi(argv[2]) : -1);
  } catch (const std::exception& error) {
    return cluster.report(error);
  }
} catch (const std::exception& error) {
  std::fputs(error.what(), stderr);
  return 2;
}
