#include "launch/supervisor/supervisor.h"

#include <unistd.h>

#include <algorithm>
#include <chrono>
#include <cmath>

#include "launch/supervisor/hosts.h"
#include "launch/supervisor/probe.h"
#include "launch/supervisor/smaller_mesh.h"
#include "layouts/messages.h"
#include "layouts/status.h"

namespace weft {
namespace {

// Restarts in a row that bring no new checkpoint. The first comes at once, and the pauses before
// the others double, to about 40 s in all.
constexpr int kMostFruitless = 10;
constexpr double kFirstPause = 0.2, kLongestPause = 15;
// A host is asked for --timeout, within these limits.
constexpr double kShortestProbe = 8, kLongestProbe = 60;

class Supervisor {
 public:
  Supervisor(const Supervision& given, const Settings& settings)
      : given_(given), settings_(settings), hosts_(given.hosts) {}

  int run() {
    for (int64_t restarts = 0;; ++restarts) {
      const bool has_hosts = given_.hosts.empty() || find_hosts(restarts == 0);
      if (children_.stop_signal() != 0) return kSignalled + children_.stop_signal();
      const Ending ending = has_hosts ? attempt()
                                      : Ending{kRetryStatus, "no host answered",
                                               fmt::format("{}-{}", getpid(), restarts)};
      if (ending.status != kRetryStatus || children_.stop_signal() != 0) return ending.status;

      const bool progressed = ending.saved_step > saved_step_;
      if (progressed) {
        saved_step_ = ending.saved_step;
        fruitless_.clear();
      }
      if (restarts == given_.restarts) {
        if (restarts > 0) say(fmt::format("giving up after {} restarts", restarts));
        return ending.status;
      }
      if (std::ssize(fruitless_) == kMostFruitless) {
        say(fmt::format("giving up: {} restarts in a row have saved no new checkpoint",
                        kMostFruitless));
        return 1;
      }
      const double pause =
          fruitless_.empty()
              ? 0
              : std::min(std::ldexp(kFirstPause, static_cast<int>(fruitless_.size()) - 1),
                         kLongestPause);
      fruitless_.push_back({ending.id, ending.cause});
      say(fmt::format("restart {} of {}{}", restarts + 1, given_.restarts,
                      pause > 0 ? fmt::format(", in {:g} s", pause) : ""));
      sleep(pause);
    }
  }

 private:
  static void say(const std::string& line) { fmt::print(stderr, "weft: {}\n", line); }

  void sleep(double seconds) {
    const auto end = std::chrono::steady_clock::now() + std::chrono::duration<double>(seconds);
    while (children_.stop_signal() == 0 && std::chrono::steady_clock::now() < end)
      children_.wait(0.02);
  }

  Ending attempt() {
    tell_ranks_of(fruitless_);
    Ending ending = run_ranks(children_, launch());
    // A refusal before the run's folder is the job's is of the smaller mesh: the model may no
    // longer fit, or its pipeline no longer divide.
    if (ending.status == kWrongInputStatus && ending.folder.empty() && has_shrunk_ && !searches_ &&
        !folder_.empty() && settings_.layout != "auto" && children_.stop_signal() == 0) {
      say("the layout does not suit the hosts that are left; going on with --layout auto");
      searches_ = true;
      ending = run_ranks(children_, launch());
    }
    // A host that shuts down tells its ranks to stop, but nobody has told weft.
    if (ending.status == kStoppedStatus && !given_.hosts.empty() && given_.restarts > 0 &&
        children_.stop_signal() == 0) {
      ending.status = kRetryStatus;
      ending.cause = "a signal told a rank to save and stop.";
    }
    if (!ending.folder.empty()) folder_ = ending.folder;
    return ending;
  }

  // The last of an option's values counts, so the user's own words stay as they are.
  RankLaunch launch() const {
    RankLaunch launch{given_.local_ranks, given_.argv, {}, settings_.timeout};
    const auto add = [&](const Names& words) {
      launch.argv.insert(launch.argv.end(), words.begin(), words.end());
    };
    // Until the job has held the folder, any run in it is someone else's.
    if (!folder_.empty()) add({"--out=" + folder_, "--resume"});
    if (given_.hosts.empty()) return launch;
    launch.ranks = mesh_.size();
    launch.hosts = first_slots(hosts_, launch.ranks);
    if (!has_shrunk_) return launch;
    if (settings_.mesh) add({"--mesh=" + to_string(mesh_)});
    if (!settings_.cluster.empty()) add({"--cluster", ""});
    if (searches_) add({"--layout=auto", "--pipeline-chunks=1"});
    return launch;
  }

  // Why the host cannot be used, or nothing.
  std::string take_answer(Host& host, const HostState& state) {
    if (!state.gpus) {
      return fmt::format("{} does not answer{}", host.name,
                         state.said.empty() ? "" : " (" + state.said + ")");
    }
    if (host.slots == 0) host.slots = std::max(*state.gpus, 1);
    const int had = gpus_.emplace(host.name, *state.gpus).first->second;
    if (*state.gpus >= std::min(had, host.slots)) return "";
    return fmt::format("{} has only {} of its {} GPUs", host.name, *state.gpus, had);
  }

  // Drops the hosts that are lost, and chooses the mesh. If all seem lost, the fault may be this
  // host's own, so it drops none and gives false.
  bool find_hosts(bool first) {
    const std::string before = first ? "" : to_string(first_slots(hosts_, mesh_.size()));
    const std::vector<HostState> states =
        probe_hosts(children_, hosts_, given_.argv,
                    std::clamp(settings_.timeout, kShortestProbe, kLongestProbe), !first);
    if (children_.stop_signal() != 0) return false;
    std::vector<Host> left;
    Names lost;
    for (size_t h = 0; h < states.size(); ++h) {
      const std::string trouble = take_answer(hosts_[h], states[h]);
      trouble.empty() ? left.push_back(hosts_[h]) : lost.push_back(trouble);
    }
    if (first && !lost.empty() && (left.empty() || given_.restarts == 0)) {
      refuse(
          "{}. Each host needs ssh without a password, and this program and folder at the same "
          "paths",
          join(lost, "; "));
    }
    if (left.empty()) {
      say(join(lost, "; "));
      return false;
    }
    if (first && lost.empty() && settings_.mesh && settings_.mesh->size() > slots_of(left)) {
      refuse("the mesh {} has {} devices, but the hosts {} have {} slots",
             to_string(*settings_.mesh), settings_.mesh->size(), to_string(left), slots_of(left));
    }
    hosts_ = left;
    const Mesh wanted = settings_.mesh.value_or(Mesh({{"all", slots_of(hosts_)}}));
    mesh_ = wanted.size() > slots_of(hosts_)
                ? smaller_mesh(wanted, settings_.layout, slots_of(hosts_))
                : wanted;
    if (lost.empty()) return true;
    has_shrunk_ = !settings_.mesh || mesh_.size() < wanted.size();
    const std::string now = to_string(first_slots(hosts_, mesh_.size()));
    const std::string news = fmt::format("{}; going on with {}, on the mesh {}", join(lost, "; "),
                                         now, to_string(mesh_));
    say(news);
    if (!first && now != before) fruitless_.back().cause += " Then " + news;
    return true;
  }

  const Supervision& given_;
  const Settings& settings_;
  Children children_;
  std::vector<Host> hosts_;          // That are not lost.
  std::map<std::string, int> gpus_;  // That each had at first.
  Mesh mesh_;
  bool has_shrunk_ = false;
  bool searches_ = false;
  std::string folder_;
  std::optional<int64_t> saved_step_;
  std::vector<LostAttempt> fruitless_;  // Since the last new checkpoint.
};

}  // namespace

int supervise(const Supervision& supervision, const Settings& settings) {
  prepare_environment_for_ranks();
  return Supervisor(supervision, settings).run();
}

}  // namespace weft
