#include "runtime/cluster/children.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>

#include <chrono>
#include <cstdio>
#include <filesystem>
#include <thread>

#include "layouts/messages.h"
#include "runtime/cluster/stop_requests.h"

namespace weft {
namespace {

std::set<pid_t> own_children() {
  std::set<pid_t> children;
  std::error_code error;
  for (std::filesystem::directory_iterator it("/proc", error), end; !error && it != end;
       it.increment(error)) {
    const pid_t pid = std::atoi(it->path().filename().c_str());
    siginfo_t unused{};
    if (pid > 0 && waitid(P_PID, pid, &unused, WEXITED | WNOHANG | WNOWAIT) == 0)
      children.insert(pid);
  }
  return children;
}

}  // namespace

Children::Children() : spared_(own_children()) {
  prctl(PR_SET_CHILD_SUBREAPER, 1);
  // Whoever started this process may have had its children reaped unseen.
  std::signal(SIGCHLD, SIG_DFL);
  std::vector<int> caught = stop_signals();
  caught.push_back(SIGTSTP);
  sigemptyset(&signals_);
  sigaddset(&signals_, SIGCHLD);
  for (const int signal : caught) sigaddset(&signals_, signal);
  pthread_sigmask(SIG_BLOCK, &signals_, &mask_before_);
  // A library's thread may have any of these unblocked, and hands them on to this one.
  for (const int signal : caught)
    std::signal(signal, [](int number) { tgkill(getpid(), getpid(), number); });
}

pid_t Children::spawn(std::vector<std::string> command, int out, int err, std::optional<int> in) {
  std::vector<char*> words;
  words.reserve(command.size() + 1);
  for (std::string& word : command) words.push_back(word.data());
  words.push_back(nullptr);
  std::fflush(nullptr);
  const pid_t parent = getpid();
  const pid_t child = fork();
  if (child < 0) fail("Cannot start {}: {}.", command[0], describe_errno());
  if (child > 0) return child;

  // On Ctrl-C mpirun would kill the ranks within two seconds, so it is kept from the terminal.
  setsid();
  prctl(PR_SET_PDEATHSIG, SIGTERM);
  dup2(in ? *in : open("/dev/null", O_RDONLY | O_CLOEXEC), STDIN_FILENO);
  dup2(out, STDOUT_FILENO);
  dup2(err, STDERR_FILENO);
  sigprocmask(SIG_SETMASK, &mask_before_, nullptr);
  if (getppid() == parent) execv(words[0], words.data());
  std::_Exit(127);
}

std::optional<int> Children::status_of(pid_t child) {
  int status = 0;
  if (waitpid(child, &status, WNOHANG) == 0) return std::nullopt;
  return WIFEXITED(status) ? WEXITSTATUS(status) : kSignalled + WTERMSIG(status);
}

// Only children are signalled, whose numbers no other process can have until they are reaped. As
// each dies, its own children become this process's.
void Children::end_all() const {
  using namespace std::chrono_literals;
  // One that is stuck in a driver cannot be killed at all.
  for (const auto end = std::chrono::steady_clock::now() + 30s;
       std::chrono::steady_clock::now() < end; std::this_thread::sleep_for(5ms)) {
    std::set<pid_t> left = own_children();
    std::erase_if(left, [&](pid_t child) { return spared_.contains(child); });
    if (left.empty()) return;
    for (const pid_t child : left) {
      kill(child, SIGKILL);
      status_of(child);
    }
  }
}

int Children::wait(double seconds) {
  const auto whole = static_cast<time_t>(seconds);
  const timespec pause{whole, static_cast<long>(1e9 * (seconds - static_cast<double>(whole)))};
  const int signal = std::max(sigtimedwait(&signals_, nullptr, &pause), 0);
  if (stop_signal_ == 0 && signal != SIGCHLD && signal != SIGTSTP) stop_signal_ = signal;
  return signal;
}

ChildLog::ChildLog() : file_(memfd_create("mpirun", MFD_CLOEXEC)) {
  if (!file_) fail("Cannot start mpirun: {}.", describe_errno());
}

std::string ChildLog::content() const {
  std::string text(16 << 10, '\0');
  text.resize(std::max<ssize_t>(pread(file_.get(), text.data(), text.size(), 0), 0));
  return text;
}

}  // namespace weft
