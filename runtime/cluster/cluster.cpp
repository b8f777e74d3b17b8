#include "runtime/cluster/cluster.h"

#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <optional>
#include <sstream>

#include "layouts/messages.h"
#include "layouts/status.h"
#include "runtime/cluster/deadline.h"
#include "runtime/cluster/last_words.h"
#include "runtime/cluster/launcher.h"
#include "runtime/cluster/network.h"
#include "runtime/cluster/pulse.h"
#include "runtime/cluster/resources.h"
#include "runtime/cluster/watchdog.h"

namespace weft {
namespace {

// Starting MPI takes a healthy job some seconds on a busy host.
constexpr double kShortestJoin = 5;

// Here, because the environment may change only before threads start.
void choose_nccl_defaults() {
  // Sums made inside an NVSwitch have no fixed order, so runs would not repeat bit for bit.
  setenv("NCCL_NVLS_ENABLE", "0", /*overwrite=*/0);
  // Replayed graphs with registered buffers are reported to hang between nodes.
  setenv("NCCL_GRAPH_REGISTER", "0", /*overwrite=*/0);
}

std::string message_of(const std::exception& error) {
  return dynamic_cast<const std::bad_alloc*>(&error) != nullptr ? "out of memory" : error.what();
}

// Names a wait for as long as it lives.
class Waiting {
 public:
  Waiting(Cluster& cluster, std::string_view what) : cluster_(cluster) {
    cluster_.waiting_for(what);
  }
  ~Waiting() { cluster_.waiting_for({}); }
  Waiting(const Waiting&) = delete;
  Waiting& operator=(const Waiting&) = delete;

 private:
  Cluster& cluster_;
};

}  // namespace

bool Cluster::launched() { return find_launcher().started_several(); }

Cluster::Cluster(double timeout) : pulse_(std::make_unique<Pulse>(timeout)) {
  set_timeout(timeout);
  std::optional<Deadline> deadline;
  if (const Launcher launcher = find_launcher(); launcher.started_several()) {
    require_joinable(launcher);
    choose_nccl_defaults();
    deadline.emplace(std::max(timeout_, kShortestJoin), launcher.rank,
                     "not all ranks joined the job");
    network_ = std::make_unique<Network>();
    rank_ = network_->rank();
    if (network_->size() == 1) deadline.reset();
    require_joined(launcher, network_->size());
  }
  find_nodes();

  const std::vector<std::string> all = all_gather(affinity());
  const auto first = all.begin() + (rank_ - local_rank());
  default_threads_ = threads_for(local_rank(), {first, first + local_size()}, cpu_quota());
  // Slurm grants CPUs without enforcing it, unless a task plug-in is configured.
  const int64_t granted = number_from_environment("SLURM_CPUS_PER_TASK", default_threads_);
  default_threads_ = static_cast<int>(std::clamp<int64_t>(granted, 1, default_threads_));

  if (size() > 1) watchdog_ = std::make_unique<Watchdog>(*this);
}

Cluster::~Cluster() {
  // While an exception passes, the other ranks may be anywhere. The launcher ends them.
  if (!network_ || std::uncaught_exceptions() > 0) return;
  try {
    std::fflush(nullptr);
    const Waiting waiting(*this, "the end of the job");
    network_->any(false);
  } catch (const std::exception& error) {
    std::_Exit(report(error));
  }
  watchdog_.reset();
  try {
    const Deadline deadline(std::max(timeout_, 30.0), rank_, "not all ranks left the job");
    network_->leave();
  } catch (const std::exception& error) {
    report(error);
  }
}

int Cluster::end_with(int status) {
  if (!network_ || find_launcher().kind != Launcher::Kind::hydra) return status;
  std::fflush(nullptr);
  barrier();
  watchdog_.reset();
  exit_quietly(status, *network_);
}

void Cluster::find_nodes() {
  // Two hosts may have one name, so MPI says where a node starts.
  const bool first = !network_ || network_->first_of_node();
  const std::vector<std::string> hosts = all_gather(first ? "+" + host_name() : "");
  for (size_t r = 0; r < hosts.size(); ++r) {
    if (!hosts[r].empty()) nodes_.push_back({hosts[r].substr(1), {}});
    nodes_.back().ranks.push_back(static_cast<int>(r));
  }
}

int Cluster::node_of(int rank) const {
  const auto node = std::partition_point(
      nodes_.begin(), nodes_.end(), [&](const Node& each) { return each.ranks.back() < rank; });
  return static_cast<int>(node - nodes_.begin());
}

std::string Cluster::name_of(int rank) const {
  return fmt::format("rank {} on {}", rank, nodes_[node_of(rank)].host);
}

void Cluster::barrier() { any(false); }

bool Cluster::any(bool mine) {
  if (is_training_) pulse_->move();
  if (!network_) return mine;
  const Waiting waiting(*this, "a barrier of all ranks");
  return network_->any(mine);
}

std::string Cluster::broadcast(std::string text, int root) {
  if (!network_) return text;
  const Waiting waiting(*this, "a broadcast to all ranks");
  return network_->broadcast(std::move(text), root);
}

std::vector<std::string> Cluster::all_gather(std::string_view mine) {
  if (!network_) return {std::string(mine)};
  const Waiting waiting(*this, "an all_gather over all ranks");
  return network_->all_gather(mine);
}

void Cluster::together(const std::function<void()>& work) {
  std::string mine;  // The exit status as one byte, then the message.
  try {
    work();
  } catch (const std::exception& error) {
    mine = static_cast<char>(status_of(error)) + message_of(error);
  }
  if (!any(!mine.empty())) return;
  const std::vector<std::string> all = all_gather(mine);
  const auto first =
      std::find_if(all.begin(), all.end(), [](const std::string& each) { return !each.empty(); });
  std::string message = first->substr(1);
  if (std::count(all.begin(), all.end(), *first) < size()) {
    message = fmt::format("{}: {}", name_of(static_cast<int>(first - all.begin())), message);
  }
  throw_with_status(first->front(), message);
}

void Cluster::require_same(std::string_view what, std::string_view mine) {
  const std::string first = broadcast(std::string(mine));
  together([&] {
    if (mine == first) return;
    std::istringstream ours{std::string(mine)}, theirs(first);
    std::string our_line, their_line;
    while (our_line == their_line && (ours || theirs)) {
      if (!std::getline(ours, our_line)) our_line.clear();
      if (!std::getline(theirs, their_line)) their_line.clear();
    }
    refuse("all ranks need the same {}, but this one has '{}' where {} has '{}'", what, our_line,
           name_of(0), their_line);
  });
}

int Cluster::report(const std::exception& error) {
  if (watchdog_) watchdog_->fail(status_of(error), message_of(error));
  announce_ending(status_of(error), message_of(error));
  return status_of(error);
}

void Cluster::set_timeout(double seconds) {
  if (!(seconds > 0)) refuse("the timeout must be above 0 seconds, not {}", seconds);
  timeout_ = seconds;
  pulse_->set_timeout(seconds);
  if (watchdog_) watchdog_->set_timeout(seconds);
}

void Cluster::set_step(int64_t step) {
  is_training_ = true;
  if (watchdog_) watchdog_->set_step(step);
}

void Cluster::waiting_for(std::string_view what) {
  if (watchdog_) watchdog_->waiting_for(what);
}

}  // namespace weft
