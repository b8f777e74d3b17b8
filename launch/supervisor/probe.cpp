#include "launch/supervisor/probe.h"

#include <chrono>
#include <list>
#include <sstream>

#include "layouts/messages.h"
#include "layouts/status.h"
#include "runtime/files/files.h"

namespace weft {
namespace {

using Clock = std::chrono::steady_clock;

// More at once would crowd this host with mpiruns.
constexpr size_t kProbesAtOnce = 64;

// The first line that is not one of Open MPI's rules of dashes.
std::string first_words(const std::string& text) {
  std::istringstream lines(text);
  for (std::string line; std::getline(lines, line, '\n');) {
    if (line.ends_with('\r')) line.pop_back();
    if (!line.empty() && !line.starts_with("--") && !line.starts_with("Warning: Permanently"))
      return printable(line, 200);
  }
  return "";
}

class Probe {
 public:
  Probe(Children& children, const Host& host, const std::vector<std::string>& argv)
      : children_(children), host_{host.name, 1}, argv_(argv) {}

  // Moves it along, and says whether it has an answer that stands.
  bool poll(bool insists) {
    if (child_ == 0 && Clock::now() >= next_try_) start();
    if (child_ == 0 || !Children::status_of(child_)) return false;
    child_ = 0;
    next_try_ = Clock::now() + std::chrono::seconds(1);
    return state().gpus || !insists;
  }

  HostState state() const {
    NewsReader reader(scratch_.name());
    const std::string said = first_words(reader.filter(log_.content()));
    for (const News& news : reader.take()) {
      if (news.kind == News::gpus) return {std::atoi(news.text.c_str())};
    }
    return {std::nullopt, said};
  }

 private:
  void start() {
    log_ = ChildLog();
    const std::string line = fmt::format("export {}=1 {}={}; {}", kProbeVariable, kAttemptVariable,
                                         scratch_.name(), rank_command(argv_));
    child_ = children_.spawn(
        mpirun_command(mpi_with_mpirun(), 1, {host_}, scratch_, line, /*is_watched=*/true),
        log_.get(), log_.get());
  }

  Children& children_;
  Host host_;
  const std::vector<std::string>& argv_;
  Scratch scratch_;
  ChildLog log_;
  pid_t child_ = 0;
  Clock::time_point next_try_;
};

}  // namespace

std::vector<HostState> probe_hosts(Children& children, const std::vector<Host>& hosts,
                                   const std::vector<std::string>& argv, double seconds,
                                   bool insists) {
  std::vector<HostState> states;
  for (size_t first = 0; first < hosts.size(); first += kProbesAtOnce) {
    std::list<Probe> probes;
    std::vector<Probe*> open;
    for (size_t h = first; h < std::min(first + kProbesAtOnce, hosts.size()); ++h)
      open.push_back(&probes.emplace_back(children, hosts[h], argv));
    const auto end = Clock::now() + std::chrono::duration<double>(seconds);
    while (children.stop_signal() == 0 && Clock::now() < end) {
      std::erase_if(open, [&](Probe* probe) { return probe->poll(insists); });
      if (open.empty()) break;
      children.wait(0.05);
    }
    children.end_all();
    for (const Probe& probe : probes) states.push_back(probe.state());
  }
  return states;
}

}  // namespace weft
