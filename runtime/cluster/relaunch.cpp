#include "runtime/cluster/relaunch.h"

#include <sys/prctl.h>
#include <sys/wait.h>

#include <chrono>
#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <filesystem>
#include <random>
#include <sstream>

#include "layouts/text.h"
#include "runtime/cluster/cluster.h"
#include "runtime/cluster/descriptor.h"
#include "runtime/cluster/resources.h"
#include "runtime/cluster/stop_requests.h"

namespace weft {
namespace {

namespace fs = std::filesystem;
using Clock = std::chrono::steady_clock;

constexpr const char* kTerminalVariable = "WEFT_TERMINAL";
constexpr int kSignalled = 128;

fs::path find_mpirun() {
  const char* path = std::getenv("PATH");
  std::istringstream folders(path != nullptr ? path : "/usr/bin");
  for (std::string folder; std::getline(folders, folder, ':');) {
    fs::path program = fs::path(folder) / "mpirun";
    if (access(program.c_str(), X_OK) == 0) return program;
  }
  refuse("Several ranks need mpirun, which is not on the PATH. Install Open MPI (openmpi-bin).");
}

std::string quote(const std::string& text) {
  std::string word = "'";
  for (char c : text) word += c == '\'' ? std::string("'\\''") : std::string(1, c);
  return word + "'";
}

std::vector<std::string> mpirun_command(int ranks, const std::vector<std::string>& argv) {
  // mpirun reads ":" and "--mca" anywhere on its line, so the arguments travel as one word.
  std::string line = "exec " + quote(fs::read_symlink("/proc/self/exe"));
  for (size_t i = 1; i < argv.size(); ++i) line += " " + quote(argv[i]);
  // Jobs that share a session folder race to make and remove it.
  const std::string session =
      fs::temp_directory_path() / fmt::format("weft-{}-{:08x}", getpid(), std::random_device()());
  return {find_mpirun(), "--quiet", "--allow-run-as-root", "--oversubscribe",
          // The ranks divide the granted CPUs among their threads themselves.
          "--bind-to", "none", "--stdin", "none",
          // This host alone, with no need of ssh, also inside a scheduler's job.
          "--mca", "plm", "isolated", "--mca", "ras", "^slurm,gridengine,tm,lsf",  //
          "--mca", "orte_top_session_dir", session,                                //
          "-np", std::to_string(ranks), "/bin/sh", "-c", line};
}

pid_t spawn(std::vector<std::string> command, const sigset_t& mask) {
  std::vector<char*> words;
  words.reserve(command.size() + 1);
  for (std::string& word : command) words.push_back(word.data());
  words.push_back(nullptr);
  std::fflush(nullptr);
  const pid_t parent = getpid();
  const pid_t child = fork();
  if (child < 0) fail("Cannot start mpirun: {}.", describe_errno());
  if (child > 0) return child;

  // On Ctrl-C mpirun would kill the ranks within two seconds, so it is kept from the terminal.
  setsid();
  prctl(PR_SET_PDEATHSIG, SIGTERM);
  sigprocmask(SIG_SETMASK, &mask, nullptr);
  if (getppid() == parent) execv(words[0], words.data());
  std::_Exit(127);
}

// Returns mpirun's status once it has ended. `first_signal` is the one that asked for that, or 0.
int supervise(pid_t mpirun, const sigset_t& signals, int& first_signal) {
  Clock::time_point asked;
  for (;;) {
    int status = 0;
    if (waitpid(mpirun, &status, WNOHANG) != 0) {
      return WIFEXITED(status) ? WEXITSTATUS(status) : kSignalled + WTERMSIG(status);
    }
    const timespec pause{0, 500'000'000};
    const int signal = sigtimedwait(&signals, nullptr, &pause);
    if (signal == SIGCHLD) continue;
    if (signal == SIGTSTP) {
      kill(mpirun, SIGTSTP);
      raise(SIGSTOP);
      kill(mpirun, SIGCONT);
    } else if (signal > 0 && first_signal == 0) {
      first_signal = signal;
      asked = Clock::now();
    } else if (signal == SIGINT && Clock::now() - asked > std::chrono::seconds(1)) {
      kill(mpirun, SIGTERM);
    }
    // Again and again, since mpirun drops a signal that comes before the ranks have started.
    if (first_signal != 0) kill(mpirun, SIGUSR1);
  }
}

}  // namespace

bool output_is_terminal() {
  const bool seems = !Cluster::launched() && isatty(STDOUT_FILENO) != 0;
  return number_from_environment(kTerminalVariable, seems ? 1 : 0) != 0;
}

void relaunch(int ranks, const std::vector<std::string>& argv) {
  const std::vector<std::string> command = mpirun_command(ranks, argv);
  setenv(kTerminalVariable, output_is_terminal() ? "1" : "0", /*overwrite=*/1);

  // A library's thread may have any of these unblocked, and hands them on to this one.
  sigset_t signals, before;
  sigemptyset(&signals);
  for (int signal : {SIGINT, SIGTERM, SIGUSR1, SIGTSTP, SIGCHLD}) sigaddset(&signals, signal);
  pthread_sigmask(SIG_BLOCK, &signals, &before);
  const pid_t mpirun = spawn(command, before);
  for (int signal : {SIGINT, SIGTERM, SIGUSR1, SIGTSTP}) {
    std::signal(signal, [](int caught) { tgkill(getpid(), getpid(), caught); });
  }

  int first_signal = 0;
  const int status = supervise(mpirun, signals, first_signal);
  if (status <= 2 || status == kStoppedStatus) std::_Exit(status);
  if (first_signal != 0) std::_Exit(kSignalled + first_signal);
  if (status > kSignalled && status < kSignalled + NSIG) {
    fmt::print(stderr, "weft: the job was ended by signal {} ({})\n", status - kSignalled,
               strsignal(status - kSignalled));
  } else {
    fmt::print(stderr, "weft: mpirun ended with status {}. To see why, run weft under mpirun.\n",
               status);
  }
  std::_Exit(1);
}

}  // namespace weft
