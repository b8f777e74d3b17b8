#include "runtime/cluster/relaunch.h"

#include <algorithm>
#include <chrono>
#include <cstdlib>
#include <cstring>

#include "layouts/messages.h"
#include "layouts/status.h"
#include "runtime/cluster/last_words.h"
#include "runtime/cluster/launcher.h"
#include "runtime/cluster/pulse.h"
#include "runtime/cluster/relay.h"
#include "runtime/cluster/resources.h"

namespace weft {
namespace {

constexpr const char* kTerminalVariable = "WEFT_TERMINAL";

// The signal that mpirun's status says has killed a rank, or 0.
int signal_in(int status, bool is_hydra) {
  // Hydra gives the signal's number, and adds 128 for a core dump. Past the ordinary signals,
  // a status is one of mpirun's own errors.
  const int signal = is_hydra ? status % kSignalled : status - kSignalled;
  return signal > (is_hydra ? 2 : 0) && signal <= SIGSYS ? signal : 0;
}

class Attempt {
 public:
  Attempt(Children& children, const RankLaunch& launch)
      : children_(children),
        launch_(launch),
        watched_(launch.timeout.has_value()),
        direct_(launch.ranks == 1 && launch.hosts.empty()),
        mpi_(direct_ ? LinkedMpi() : mpi_with_mpirun()),
        news_(scratch_.name()),
        hearing_(launch.ranks, launch.timeout.value_or(0)),
        out_(STDOUT_FILENO),
        err_(STDERR_FILENO, [this](std::string_view bytes) { return news_.filter(bytes); }) {}

  Ending run() {
    start();
    const std::optional<int> status = wait();
    if (watched_) children_.end_all();
    out_.finish();
    const bool explained = err_.finish();
    for (const News& news : news_.take()) hearing_.hear(news);
    Ending ending = hearing_.ending();
    ending.id = scratch_.name();
    if (interrupted_) {
      ending.status = kSignalled + SIGINT;
    } else if (!hearing_.has_verdict()) {
      judge(status, explained, ending);
    }
    return ending;
  }

 private:
  using Clock = std::chrono::steady_clock;

  void start() {
    std::string line = rank_command(launch_.argv);
    if (watched_) setenv(kAttemptVariable, scratch_.name().c_str(), /*overwrite=*/1);
    if (direct_) {
      child_ = children_.spawn({"/bin/sh", "-c", line}, out_.inlet(), err_.inlet());
    } else if (!launch_.hosts.empty()) {
      setenv(kOnHostsVariable, "1", /*overwrite=*/1);
      child_ = children_.spawn(
          mpirun_command(mpi_, launch_.ranks, launch_.hosts, scratch_, line, watched_),
          out_.inlet(), err_.inlet(), presence_.emplace().outlet());
    } else {
      // The ranks' output goes around mpirun, which adds a paragraph to every status but 0 and,
      // since Open MPI 5, cannot be told to keep quiet. A rank keeps mpirun's pipe open as
      // descriptor 3, since MPICH's launcher takes a rank without one for ended.
      line += fmt::format(" 3>&1 >{} 2>{}", out_.path(), err_.path());
      child_ = children_.spawn(mpirun_command(mpi_, launch_.ranks, {}, scratch_, line, watched_),
                               log_.get(), log_.get());
    }
    unsetenv(kAttemptVariable);
    unsetenv(kOnHostsVariable);
  }

  // Gives the child's status, or nothing if it is not worth waiting for.
  std::optional<int> wait() {
    using namespace std::chrono_literals;
    for (Clock::time_point last = Clock::now(), asked, repeated;;) {
      if (const std::optional<int> status = Children::status_of(child_)) return status;
      const bool was_asked = children_.stop_signal() != 0;
      const int signal = children_.wait(watched_ ? 0.02 : 0.5);
      const Clock::time_point now = Clock::now();
      if (!was_asked) asked = now;
      if (signal == SIGTSTP) {
        kill(child_, direct_ ? SIGSTOP : SIGTSTP);
        raise(SIGSTOP);
        kill(child_, SIGCONT);
      } else if (signal == SIGINT && now - asked > 1s) {
        interrupted_ = true;
        if (watched_) return std::nullopt;
        // Hydra would only hand a SIGTERM on. Its ranks are killed when it dies.
        kill(child_, mpi_.is_open_mpi() ? SIGTERM : SIGKILL);
      }
      // Again and again, since mpirun drops a signal that comes before the ranks have started.
      if (children_.stop_signal() != 0 && now - repeated > 400ms) {
        kill(child_, SIGUSR1);
        repeated = now;
      }
      if (presence_) presence_->show();
      if (!watched_) continue;

      // No news can arrive while this process is suspended, or its own reader keeps it waiting.
      const std::chrono::duration<double> passed = now - std::exchange(last, now);
      if (!out_.is_stuck() && !err_.is_stuck()) hearing_.pass(std::min(passed.count(), 0.2));
      for (const News& news : news_.take()) hearing_.hear(news);
      if (hearing_.is_over() || (silence_ = hearing_.find_silence())) return std::nullopt;
    }
  }

  // For a job of which no rank has said how it ends.
  void judge(std::optional<int> child_status, bool explained, Ending& ending) const {
    const int status = child_status.value_or(kRetryStatus);
    const bool is_the_ranks = status <= kWrongInputStatus || status == kRetryStatus;
    ending.status = status;
    if (!watched_ && (status == 0 || status == kStoppedStatus || (is_the_ranks && explained)))
      return;
    if (children_.stop_signal() != 0) {
      ending.status = kSignalled + children_.stop_signal();
      return;
    }
    const int signal = signal_in(status, !direct_ && !mpi_.is_open_mpi());
    const bool is_lost = silence_ || signal != 0 || hearing_.heard_any();
    ending.status = !is_lost ? 1 : watched_ ? kRetryStatus : lost_status();
    if (silence_) {
      print_error(ending.cause = *silence_);
    } else if (signal != 0) {
      ending.cause = fmt::format("the job was ended by signal {} ({})", signal, strsignal(signal));
      fmt::print(stderr, "weft: {}\n", ending.cause);
    } else {
      ending.cause = fmt::format("{} ended with status {}",
                                 direct_ ? "the rank" : mpi_.mpirun.string(), status);
      const std::string said = log_.content();
      print_error(said.empty() ? ending.cause : ending.cause + ":\n" + said);
    }
  }

  Children& children_;
  const RankLaunch& launch_;
  bool watched_;
  bool direct_;  // One rank of this host needs no mpirun.
  LinkedMpi mpi_;
  Scratch scratch_;
  NewsReader news_;
  Hearing hearing_;
  Relay out_, err_;
  ChildLog log_;  // mpirun's own messages.
  std::optional<Presence> presence_;
  pid_t child_ = 0;
  bool interrupted_ = false;
  std::optional<std::string> silence_;
};

}  // namespace

bool output_is_terminal() {
  const Launcher launcher = find_launcher();
  const bool seems = !launcher.started_several() && launcher.kind != Launcher::Kind::open_mpi &&
                     isatty(STDOUT_FILENO) != 0;
  return number_from_environment(kTerminalVariable, seems ? 1 : 0) != 0;
}

void prepare_environment_for_ranks() {
  setenv(kTerminalVariable, output_is_terminal() ? "1" : "0", /*overwrite=*/1);
  forget_launcher();
}

Ending run_ranks(Children& children, const RankLaunch& launch) {
  return Attempt(children, launch).run();
}

void relaunch(int ranks, const std::vector<std::string>& argv) {
  prepare_environment_for_ranks();
  Children children;
  std::_Exit(run_ranks(children, {ranks, argv}).status);
}

}  // namespace weft
