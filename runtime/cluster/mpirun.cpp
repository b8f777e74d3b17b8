#include "runtime/cluster/mpirun.h"

#include <unistd.h>

#include <cstdlib>
#include <random>
#include <sstream>

#include "layouts/messages.h"

namespace weft {
namespace {

namespace fs = std::filesystem;

std::string quote(const std::string& text) {
  std::string word = "'";
  for (char c : text) word += c == '\'' ? std::string("'\\''") : std::string(1, c);
  return word + "'";
}

// It need not exist: most jobs put nothing there.
fs::path temporary_folder() {
  const char* folder = std::getenv("TMPDIR");
  return folder != nullptr && folder[0] != 0 ? fs::absolute(folder) : "/tmp";
}

// With no need of ssh, also inside a scheduler's job.
std::string options_for_this_host(const LinkedMpi& mpi) {
  if (!mpi.is_open_mpi()) return "-launcher fork -rmk user -hosts localhost";
  if (mpi.open_mpi_major < 5)
    return "--oversubscribe --mca plm isolated --mca ras ^slurm,gridengine,tm,lsf";
  return "--oversubscribe --prtemca plm ssh --prtemca plm_ssh_agent false "
         "--prtemca prte_default_hostfile none --prtemca ras ^slurm,gridengine,pbs,lsf";
}

// ssh hands on no environment. MPICH's launcher does that itself.
std::string options_for(const std::vector<Host>& hosts, const LinkedMpi& mpi) {
  std::vector<std::string> slots;
  slots.reserve(hosts.size());
  for (const Host& host : hosts) slots.push_back(fmt::format("{}:{}", host.name, host.slots));
  if (!mpi.is_open_mpi()) return "-hosts " + join(slots, ",");
  std::string options = "--host " + join(slots, ",");
  for (char** entry = environ; *entry != nullptr; ++entry) {
    const std::string_view text = *entry;
    for (const char* start : {"NCCL_", "WEFT_", "HF_", "PATH=", "LD_LIBRARY_PATH="}) {
      if (text.starts_with(start)) options += fmt::format(" -x {}", text.substr(0, text.find('=')));
    }
  }
  return options;
}

// For an Open MPI that may be killed. A setting would also reach the daemons of other hosts, which
// tidy up after themselves, and which crash if they share a disk and this folder. So mpirun gets it
// as TMPDIR, and the ranks beside it get the user's back.
void keep_files_in(const Scratch& scratch, const LinkedMpi& mpi, std::vector<std::string>& command,
                   std::string& line) {
  fs::create_directories(scratch.folder());
  command.insert(command.begin(), {"/usr/bin/env", "TMPDIR=" + scratch.folder().string()});
  line = fmt::format(
      R"([ "$TMPDIR" != {0} ] || export TMPDIR={1} OMPI_MCA_btl_{2}_backing_directory={0}; {3})",
      quote(scratch.folder()), quote(scratch.folder().parent_path()),
      mpi.open_mpi_major < 5 ? "vader" : "sm", line);
}

}  // namespace

LinkedMpi mpi_with_mpirun() {
  LinkedMpi mpi = linked_mpi();
  if (mpi.mpirun.empty()) {
    refuse(
        "Several ranks need the mpirun of {}, and none is installed beside that library. "
        "Install it (Debian: {}), or start the ranks with srun.",
        mpi.version, mpi.is_open_mpi() ? "openmpi-bin" : "mpich");
  }
  return mpi;
}

// mpirun reads ":" and "--mca" anywhere on its line, so the arguments travel as one word. On a host
// without this folder it would start the ranks in another, where relative paths mean something
// else.
std::string rank_command(const std::vector<std::string>& argv) {
  std::string line = fmt::format("cd {} && exec {}", quote(fs::current_path()),
                                 quote(fs::read_symlink("/proc/self/exe")));
  for (size_t i = 1; i < argv.size(); ++i) line += " " + quote(argv[i]);
  return line;
}

Scratch::Scratch()
    : folder_(temporary_folder() /
              fmt::format("weft-{}-{:08x}", getpid(), std::random_device()())) {}

Scratch::~Scratch() {
  std::error_code ignored;
  fs::remove_all(folder_, ignored);
}

std::vector<std::string> mpirun_command(const LinkedMpi& mpi, int ranks,
                                        const std::vector<Host>& hosts, const Scratch& scratch,
                                        std::string line, bool is_watched) {
  std::vector<std::string> command = {mpi.mpirun};
  const auto add = [&](const std::string& options) {
    std::istringstream words(options);
    for (std::string word; words >> word;) command.push_back(word);
  };
  add(hosts.empty() ? options_for_this_host(mpi) : options_for(hosts, mpi));
  if (mpi.is_open_mpi()) {
    // The ranks divide the granted CPUs among their threads themselves.
    add("--allow-run-as-root --bind-to none");
    if (hosts.empty()) add("--stdin none");
    if (!hosts.empty() && mpi.open_mpi_major < 5) add("--quiet");
    if (is_watched) {
      keep_files_in(scratch, mpi, command, line);
    } else if (mpi.open_mpi_major < 5) {
      // Jobs that share a session folder race to make and remove it.
      command.insert(command.end(), {"--mca", "orte_top_session_dir", scratch.folder()});
    }
  }
  command.insert(command.end(), {"-np", std::to_string(ranks), "/bin/sh", "-c", line});
  return command;
}

}  // namespace weft
