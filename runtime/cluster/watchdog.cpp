#include "runtime/cluster/watchdog.h"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <future>

#include "layouts/messages.h"
#include "runtime/cluster/cluster.h"
#include "runtime/cluster/descriptor.h"
#include "runtime/cluster/last_words.h"
#include "runtime/cluster/linked_mpi.h"
#include "runtime/cluster/network.h"
#include "runtime/cluster/stop_requests.h"

namespace weft {
namespace {

using Clock = std::chrono::steady_clock;
using Seconds = std::chrono::duration<double>;

constexpr double kTick = 0.05;
constexpr double kBeat = 0.15;
// A longer tick means that this process was itself suspended, as the others may have been.
constexpr double kLongestTick = 0.5;
// How long an error waits for the same one from the other ranks.
constexpr double kGrace = 0.5;
// How long the order to end takes to reach every rank. None exits until all have stopped listening.
constexpr double kSpread = 0.1;
// A launcher that has lost a rank sends SIGTERM a second later.
constexpr double kSilentAtSignal = 0.8;
// The parts of the timeout after which each speaks. Rank 0's leaves time for all to exit.
constexpr double kFirstTurn = 0.7, kSecondTurn = 0.8, kNextHostTurn = 0.9;
constexpr size_t kLongestText = 16 << 10;

}  // namespace

// Meanwhile MPI complains of the connections that close, which is no news, so stderr is shut.
void exit_quietly(int status, Network& network) {
  std::fflush(stdout);
  const Descriptor nowhere(open("/dev/null", O_WRONLY));
  dup2(nowhere.get(), STDERR_FILENO);
  for (const auto end = Clock::now() + Seconds(kSpread); Clock::now() < end;) {
    network.poll();
    std::this_thread::sleep_for(Seconds(kTick / 10));
  }
  network.stop_listening();
  std::this_thread::sleep_for(Seconds(kSpread));
  dismiss_daemon(status);
  network.abort(status);
}

Watchdog::Watchdog(Cluster& cluster)
    : cluster_(cluster),
      lifelines_(cluster.share(cluster.local_size() * sizeof(pthread_mutex_t))),
      timeout_(cluster.timeout()),
      names_neighbour_(cluster.nodes().size() > 1 && linked_mpi().open_mpi_major >= 5) {
  mine_.rank = cluster.rank();
  mine_.text.reserve(1024);
  for (int r = 0; r < cluster.size(); ++r) records_.push_back({cluster.name_of(r), {.rank = r}});

  pthread_mutexattr_t attributes;
  if (pthread_mutexattr_init(&attributes) != 0 ||
      pthread_mutexattr_setpshared(&attributes, PTHREAD_PROCESS_SHARED) != 0 ||
      pthread_mutexattr_setrobust(&attributes, PTHREAD_MUTEX_ROBUST) != 0 ||
      pthread_mutex_init(lifeline(cluster.local_rank()), &attributes) != 0) {
    weft::fail("this system has no robust shared mutexes");
  }
  cluster.barrier();
  std::promise<void> holding;
  const std::future<void> held = holding.get_future();
  thread_ = std::thread([this, holding = std::move(holding)]() mutable {
    pthread_mutex_lock(lifeline(cluster_.local_rank()));
    holding.set_value();
    try {
      run();
    } catch (const std::exception& error) {
      announce_ending(lost_status(),
                      fmt::format("{}: {}", records_[cluster_.rank()].name, error.what()));
      std::_Exit(lost_status());
    }
    pthread_mutex_unlock(lifeline(cluster_.local_rank()));
  });
  // A rank that died without its lifeline would be missed until the timeout.
  held.wait();
}

Watchdog::~Watchdog() {
  {
    const std::lock_guard lock(mutex_);
    stopping_ = true;
  }
  changed_.notify_one();
  thread_.join();
}

pthread_mutex_t* Watchdog::lifeline(int local_rank) const {
  return reinterpret_cast<pthread_mutex_t*>(lifelines_.data()) + local_rank;
}

void Watchdog::set_timeout(double seconds) {
  const std::lock_guard lock(mutex_);
  timeout_ = seconds;
}

void Watchdog::set_step(int64_t step) {
  const std::lock_guard lock(mutex_);
  mine_.step = step;
}

void Watchdog::waiting_for(std::string_view what) {
  const std::lock_guard lock(mutex_);
  if (mine_.condition != Condition::alive) return;
  mine_.text.assign(what.substr(0, kLongestText));
  ++mine_.moves;
}

void Watchdog::fail(int status, std::string_view message) {
  {
    const std::lock_guard lock(mutex_);
    mine_.condition = Condition::failed;
    mine_.status = status;
    mine_.text = message.substr(0, kLongestText);
  }
  changed_.notify_one();
  for (;;) pause();
}

void Watchdog::run() {
  Record& self = records_[cluster_.rank()];
  double since_beat = kBeat;
  for (auto last = Clock::now();;) {
    std::unique_lock lock(mutex_);
    changed_.wait_for(lock, Seconds(kTick),
                      [&] { return stopping_ || mine_.condition != self.last.condition; });
    if (stopping_) return;
    if (mine_.condition != self.last.condition) since_beat = kBeat;
    if (mine_.moves != self.last.moves) self.still_seconds = 0;
    self.last = mine_;
    // Less than a few beats cannot tell silence from a busy machine.
    const double timeout = std::max(timeout_, 1.0);
    lock.unlock();

    const auto now = Clock::now();
    const double elapsed = std::min(Seconds(now - last).count(), kLongestTick);
    last = now;
    if ((since_beat += elapsed) >= kBeat) {
      beat();
      since_beat = 0;
    }
    listen(elapsed);
    check_neighbour();
    cluster_.rank() == 0 ? judge_as_first(timeout) : judge_as_other(timeout);
  }
}

void Watchdog::beat() {
  const std::string note = records_[cluster_.rank()].last.encode();
  if (cluster_.rank() != 0) return cluster_.network().post(0, note);
  for (int r = 1; r < cluster_.size(); ++r) cluster_.network().post(r, note);
}

void Watchdog::listen(double elapsed) {
  bool trouble = false;
  for (Record& record : records_) {
    record.silent_seconds += elapsed;
    record.still_seconds += elapsed;
    trouble = trouble || record.last.condition != Condition::alive;
  }
  if (trouble) failure_seconds_ += elapsed;
  records_[cluster_.rank()].silent_seconds = 0;

  while (const auto note = cluster_.network().poll()) {
    Heartbeat news = Heartbeat::decode(note->text);
    if (news.condition == Condition::ending) {
      cluster_.network().stop_listening();
      exit_quietly(news.status, cluster_.network());
    }
    Record& record = records_.at(news.rank);
    if (record.last.condition == Condition::dead) continue;
    if (news.moves != record.last.moves) record.still_seconds = 0;
    record.silent_seconds = 0;
    record.last = std::move(news);
  }
}

// Each rank watches the one before it on its host, and the first the last.
void Watchdog::check_neighbour() {
  if (cluster_.local_size() == 1) return;
  const int local = (cluster_.local_rank() + cluster_.local_size() - 1) % cluster_.local_size();
  const int rank = cluster_.rank() - cluster_.local_rank() + local;
  if (records_[rank].last.condition == Condition::dead) return;
  const int state = pthread_mutex_trylock(lifeline(local));
  if (state == 0 || state == EOWNERDEAD) pthread_mutex_unlock(lifeline(local));
  if (state != EOWNERDEAD) return;
  records_[rank].last.condition = Condition::dead;
  if (names_neighbour_) end_job(lost_status(), describe_death(rank));
  if (rank != 0 && cluster_.rank() != 0) cluster_.network().post(0, records_[rank].last.encode());
}

std::vector<int> Watchdog::silent_ranks(double seconds) const {
  std::vector<int> ranks;
  for (const Record& record : records_) {
    if (record.silent_seconds >= seconds) ranks.push_back(record.last.rank);
  }
  return ranks;
}

std::string Watchdog::describe_death(int rank) const {
  return fmt::format("{} has died: it was killed, ran out of memory or crashed. {}",
                     records_[rank].name, describe_wait(records_, {rank}, cluster_.rank()));
}

// After SIGTERM, SIGKILL may come before the timeout. But if a rank is only late, the save must go
// on, so this ends nothing.
void Watchdog::name_before_kill(const std::vector<int>& silent) {
  if (StopRequests::caught() != SIGTERM || named_silent_ || silent.empty()) return;
  named_silent_ = true;
  fmt::print(stderr, "weft: told to stop, with no answer from {}. {}\n",
             list_ranks(records_, silent), describe_wait(records_, silent, cluster_.rank()));
}

void Watchdog::judge_as_first(double timeout) {
  int failures = 0;
  for (const Record& record : records_) {
    // A tick later the others have come to the collective that lacks the dead rank.
    if (record.last.condition == Condition::dead && failure_seconds_ > 0) {
      end_job(lost_status(), describe_death(record.last.rank));
    }
    if (record.last.condition == Condition::failed) ++failures;
  }
  if (failures == cluster_.size() || (failures > 0 && failure_seconds_ >= kGrace)) {
    const Heartbeat summary = summarize_failures(records_);
    end_job(summary.status, summary.text);
  }

  const double limit = kFirstTurn * timeout;
  if (!silent_ranks(limit).empty()) {
    // The ranks of a host that is cut off fall silent up to a beat apart.
    const std::vector<int> lost = silent_ranks(limit - 2 * kBeat);
    end_job(lost_status(),
            fmt::format("no answer from {} for {:.1f} s: frozen, dead or cut off. {}",
                        list_ranks(records_, lost), limit, describe_wait(records_, lost, 0)));
  }
  name_before_kill(silent_ranks(kSilentAtSignal));
  if (const auto stall = find_stall(records_, stall_seconds(timeout)))
    end_job(lost_status(), *stall);
}

void Watchdog::judge_as_other(double timeout) {
  const int rank = cluster_.rank();
  const Record& first = records_[0];
  if (first.last.condition == Condition::dead && failure_seconds_ > 0)
    end_job(lost_status(), describe_death(0));
  if (rank == 1 && first.silent_seconds >= kSilentAtSignal) name_before_kill({0});

  const bool leads_next_host = cluster_.node() == 1 && cluster_.local_rank() == 0;
  const double turn = rank == 1 ? kSecondTurn : leads_next_host ? kNextHostTurn : 1;
  if (first.silent_seconds < turn * timeout) return;
  // The first rank of a host that is cut off says so in its own log. The others only leave.
  if (rank != 1 && cluster_.local_rank() != 0) {
    if (first.silent_seconds >= timeout + kGrace) exit_quietly(lost_status(), cluster_.network());
    return;
  }
  const Heartbeat& mine = records_[rank].last;
  if (mine.condition == Condition::failed) {
    end_job(mine.status, fmt::format("{}: {}", records_[rank].name, mine.text));
  }
  end_job(lost_status(),
          fmt::format("no answer from {} for {:.1f} s: frozen, dead or cut off. {}", first.name,
                      turn * timeout, describe_wait(records_, {0}, rank)));
}

void Watchdog::end_job(int status, std::string_view message) {
  announce_ending(status, message);
  const std::string order = Heartbeat{.condition = Condition::ending, .status = status}.encode();
  for (int r = 0; r < cluster_.size(); ++r) {
    if (r != cluster_.rank()) cluster_.network().post(r, order);
  }
  exit_quietly(status, cluster_.network());
}

}  // namespace weft
