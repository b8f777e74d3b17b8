#include "runtime/cluster/relaunch.h"

#include <fcntl.h>
#include <sys/mman.h>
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

#include "layouts/messages.h"
#include "runtime/cluster/descriptor.h"
#include "runtime/cluster/launcher.h"
#include "runtime/cluster/linked_mpi.h"
#include "runtime/cluster/relay.h"
#include "runtime/cluster/resources.h"
#include "runtime/cluster/stop_requests.h"

namespace weft {
namespace {

namespace fs = std::filesystem;
using Clock = std::chrono::steady_clock;

constexpr const char* kTerminalVariable = "WEFT_TERMINAL";
constexpr int kSignalled = 128;

std::string quote(const std::string& text) {
  std::string word = "'";
  for (char c : text) word += c == '\'' ? std::string("'\\''") : std::string(1, c);
  return word + "'";
}

// What the shell of each rank runs. mpirun reads ":" and "--mca" anywhere on its line, so the
// arguments travel as one word. The rank keeps mpirun's pipe open as descriptor 3, since MPICH's
// launcher takes a rank without one for ended.
std::string rank_command(const std::vector<std::string>& argv, const Relay& out, const Relay& err) {
  std::string line = "exec " + quote(fs::read_symlink("/proc/self/exe"));
  for (size_t i = 1; i < argv.size(); ++i) line += " " + quote(argv[i]);
  return fmt::format("{} 3>&1 >{} 2>{}", line, out.path(), err.path());
}

// For ranks on this host alone, with no need of ssh, also inside a scheduler's job. They are not
// bound to cores, since they divide the granted CPUs among their threads themselves.
std::string mpirun_options(const LinkedMpi& mpi) {
  if (!mpi.is_open_mpi()) return "-launcher fork -rmk user -hosts localhost";
  const std::string common = "--allow-run-as-root --oversubscribe --bind-to none --stdin none ";
  if (mpi.open_mpi_major < 5)
    return common + "--mca plm isolated --mca ras ^slurm,gridengine,tm,lsf";
  return common +
         "--prtemca plm ssh --prtemca plm_ssh_agent false --prtemca prte_default_hostfile none "
         "--prtemca ras ^slurm,gridengine,pbs,lsf";
}

std::vector<std::string> mpirun_command(const LinkedMpi& mpi, int ranks, const std::string& line) {
  std::vector<std::string> command = {mpi.mpirun};
  std::istringstream options(mpirun_options(mpi));
  for (std::string word; options >> word;) command.push_back(word);
  if (mpi.is_open_mpi() && mpi.open_mpi_major < 5) {
    // Jobs that share a session folder race to make and remove it.
    const std::string name = fmt::format("weft-{}-{:08x}", getpid(), std::random_device()());
    command.insert(command.end(),
                   {"--mca", "orte_top_session_dir", fs::temp_directory_path() / name});
  }
  command.insert(command.end(), {"-np", std::to_string(ranks), "/bin/sh", "-c", line});
  return command;
}

// mpirun's own messages go to `log`.
pid_t spawn(std::vector<std::string> command, const sigset_t& mask, const Descriptor& log) {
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
  dup2(open("/dev/null", O_RDONLY | O_CLOEXEC), STDIN_FILENO);
  dup2(log.get(), STDOUT_FILENO);
  dup2(log.get(), STDERR_FILENO);
  sigprocmask(SIG_SETMASK, &mask, nullptr);
  if (getppid() == parent) execv(words[0], words.data());
  std::_Exit(127);
}

// Returns mpirun's status once it has ended. `first_signal` is the one that asked for that, or 0.
int supervise(pid_t mpirun, const LinkedMpi& mpi, const sigset_t& signals, int& first_signal) {
  Clock::time_point asked;
  bool killed = false;
  for (;;) {
    int status = 0;
    if (waitpid(mpirun, &status, WNOHANG) != 0) {
      if (killed) return kSignalled + SIGINT;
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
      // Hydra would only hand a SIGTERM on. Its ranks are killed when it dies.
      kill(mpirun, mpi.is_open_mpi() ? SIGTERM : SIGKILL);
      killed = true;
    }
    // Again and again, since mpirun drops a signal that comes before the ranks have started.
    if (first_signal != 0) kill(mpirun, SIGUSR1);
  }
}

// The signal that mpirun's status says has killed a rank, or 0.
int signal_in(int status, const LinkedMpi& mpi) {
  // Hydra gives the signal's number, and adds 128 for a core dump. Past the ordinary signals,
  // a status is one of mpirun's own errors.
  const int signal = mpi.is_open_mpi() ? status - kSignalled : status % kSignalled;
  return signal > (mpi.is_open_mpi() ? 0 : 2) && signal <= SIGSYS ? signal : 0;
}

std::string content_of(const Descriptor& log) {
  std::string text(4096, '\0');
  text.resize(std::max<ssize_t>(pread(log.get(), text.data(), text.size(), 0), 0));
  return text;
}

}  // namespace

bool output_is_terminal() {
  const Launcher launcher = find_launcher();
  const bool seems = !launcher.started_several() && launcher.kind != Launcher::Kind::open_mpi &&
                     isatty(STDOUT_FILENO) != 0;
  return number_from_environment(kTerminalVariable, seems ? 1 : 0) != 0;
}

void relaunch(int ranks, const std::vector<std::string>& argv) {
  const LinkedMpi mpi = linked_mpi();
  if (mpi.mpirun.empty()) {
    refuse(
        "Several ranks need the mpirun of {}, and none is installed beside that library. "
        "Install it (Debian: {}), or start the ranks with srun.",
        mpi.version, mpi.is_open_mpi() ? "openmpi-bin" : "mpich");
  }
  setenv(kTerminalVariable, output_is_terminal() ? "1" : "0", /*overwrite=*/1);
  forget_launcher();

  // A library's thread may have any of these unblocked, and hands them on to this one.
  sigset_t signals, before;
  sigemptyset(&signals);
  for (int signal : {SIGINT, SIGTERM, SIGUSR1, SIGTSTP, SIGCHLD}) sigaddset(&signals, signal);
  pthread_sigmask(SIG_BLOCK, &signals, &before);
  // The ranks' output goes around mpirun, which adds a paragraph to every status but 0 and, since
  // Open MPI 5, cannot be told to keep quiet.
  Relay out(STDOUT_FILENO), err(STDERR_FILENO);
  const Descriptor log(memfd_create("mpirun", MFD_CLOEXEC));
  if (!log) fail("Cannot start mpirun: {}.", describe_errno());
  const pid_t mpirun = spawn(mpirun_command(mpi, ranks, rank_command(argv, out, err)), before, log);
  for (int signal : {SIGINT, SIGTERM, SIGUSR1, SIGTSTP}) {
    std::signal(signal, [](int caught) { tgkill(getpid(), getpid(), caught); });
  }

  int first_signal = 0;
  const int status = supervise(mpirun, mpi, signals, first_signal);
  out.finish();
  const bool explained = err.finish();
  if (status == 0 || status == kStoppedStatus || (status <= 2 && explained)) std::_Exit(status);
  if (first_signal != 0) std::_Exit(kSignalled + first_signal);
  if (const int signal = signal_in(status, mpi)) {
    fmt::print(stderr, "weft: the job was ended by signal {} ({})\n", signal, strsignal(signal));
  } else {
    fmt::print(stderr, "weft: error: {} ended with status {}:\n{}", mpi.mpirun.string(), status,
               content_of(log));
  }
  std::_Exit(1);
}

}  // namespace weft
