// The ranks of one job and the hosts that they run on.
#pragma once

#include <cstdint>
#include <exception>
#include <functional>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "runtime/cluster/peers.h"
#include "runtime/cluster/shared_memory.h"
#include "runtime/cluster/wait.h"

namespace weft {

class Network;
class Pulse;
class Watchdog;

struct Node {
  std::string host;
  std::vector<int> ranks;  // Consecutive.
};

constexpr double kDefaultTimeoutSeconds = 300;

// Under a launcher a process makes one Cluster in its life, outside the try block whose handler
// calls report(). Collective calls come from one thread, in the same order on every rank.
class Cluster : public Peers {
 public:
  // Whether a launcher, such as mpirun or srun, started this process as one of several.
  static bool launched();

  // Outside a launcher this is one rank, and MPI is never started. Throws if it cannot join, and
  // ends the job if the ranks have not all joined within `timeout` seconds.
  explicit Cluster(double timeout = kDefaultTimeoutSeconds);
  ~Cluster() override;
  Cluster(const Cluster&) = delete;
  Cluster& operator=(const Cluster&) = delete;

  int rank() const override { return rank_; }
  int size() const override { return nodes_.back().ranks.back() + 1; }
  const std::vector<Node>& nodes() const { return nodes_; }
  // This rank's index in nodes(), and its place among that node's ranks.
  int node() const { return node_of(rank_); }
  int local_rank() const { return rank_ - nodes_[node()].ranks.front(); }
  int local_size() const { return static_cast<int>(nodes_[node()].ranks.size()); }
  int node_of(int rank) const;
  // "rank 3 on gpu-a".
  std::string name_of(int rank) const;

  // The CPUs that affinity, the cgroup and the scheduler grant, divided among the node's ranks.
  int default_threads() const { return default_threads_; }

  // These are collective over all ranks.
  void barrier();
  std::string broadcast(std::string text, int root = 0);
  std::vector<std::string> all_gather(std::string_view mine) override;
  // Whether any rank passes true. Cheap enough for every step.
  bool any(bool mine);

  // Zeroed, page-aligned memory that the node's ranks share. Collective over all ranks, with the
  // same size on all of one node. It has no name, so it goes with the last process that maps it.
  SharedMemory share(int64_t bytes);

  // Runs `work`, which must not be collective, on every rank. If it throws on any, all throw the
  // lowest rank's failure, with its exit status, and with host and rank unless all failed alike.
  void together(const std::function<void()>& work);

  // Refuses the job unless every rank passes the same text, showing the first line that differs.
  // `what` is a noun: "settings", "data". Collective.
  void require_same(std::string_view what, std::string_view mine);

  // Prints the error once for the job, and gives its exit status.
  // With several ranks it does not return: it ends them all with that status, wherever they wait.
  int report(const std::exception& error);

  // Gives `status` back for main() to return, or ends the job with it where the launcher would lose
  // it: once MPICH's has handed a signal on, it takes most exits for success. Collective.
  int end_with(int status);

  void set_timeout(double seconds);
  double timeout() const override { return timeout_; }
  // The step to name if the job gets stuck.
  void set_step(int64_t step);
  void waiting_for(std::string_view what) override;

  // For collectives between hosts. Only with several ranks.
  Network& network() { return *network_; }

 private:
  void find_nodes();

  int rank_ = 0;
  std::vector<Node> nodes_;
  int default_threads_ = 1;
  double timeout_ = kDefaultTimeoutSeconds;
  bool is_training_ = false;
  std::unique_ptr<Pulse> pulse_;
  std::unique_ptr<Network> network_;
  std::unique_ptr<Watchdog> watchdog_;
};

}  // namespace weft
