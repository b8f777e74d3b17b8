// The processes that this one starts, and all that those start in turn.
#pragma once

#include <sys/types.h>

#include <csignal>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "runtime/cluster/descriptor.h"

namespace weft {

// Makes this process the parent of any descendant whose own parent dies, and keeps the signals that
// ask it to stop for wait().
class Children {
 public:
  Children();

  // In a session of its own, with its standard streams on these descriptors.
  pid_t spawn(std::vector<std::string> command, int out, int err, std::optional<int> in = {});
  // Its status as a shell gives it, once it has ended.
  static std::optional<int> status_of(pid_t child);
  // Kills every descendant, frozen or not, and waits for them to go. Those that the program had
  // before this object are spared.
  void end_all() const;

  // Gives the signal that came within `seconds`, or 0.
  int wait(double seconds);
  // The first SIGINT, SIGTERM, SIGUSR1 or SIGHUP that wait() has met, or 0.
  int stop_signal() const { return stop_signal_; }

 private:
  sigset_t signals_{}, mask_before_{};
  std::set<pid_t> spared_;
  int stop_signal_ = 0;
};

// A file without a name, for a child's output.
class ChildLog {
 public:
  ChildLog();
  int get() const { return file_.get(); }
  std::string content() const;  // Its start.

 private:
  Descriptor file_;
};

// A shell's status for a process that a signal has ended is this plus the signal.
constexpr int kSignalled = 128;

}  // namespace weft
