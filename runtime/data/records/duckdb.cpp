#include "runtime/data/records/duckdb.h"

#include <fcntl.h>
#include <spawn.h>
#include <sys/mman.h>
#include <sys/wait.h>

#include <csignal>
#include <sstream>

#include "layouts/messages.h"
#include "layouts/shape.h"
#include "runtime/cluster/pipe.h"
#include "runtime/files/files.h"

namespace weft {

std::optional<std::filesystem::path> find_duckdb() {
  std::error_code ignored;
  const auto program = std::filesystem::read_symlink("/proc/self/exe", ignored).parent_path();
  // The commands are in build/bin, and the tests in build/tests/bin.
  std::vector<std::filesystem::path> folders = {program / "../duckdb/bin",
                                                program / "../../duckdb/bin"};
  const char* path = std::getenv("PATH");
  std::istringstream list(path == nullptr ? "" : path);
  for (std::string folder; std::getline(list, folder, ':');) folders.emplace_back(folder);
  for (const std::filesystem::path& folder : folders) {
    if (!folder.empty() && access((folder / "duckdb").c_str(), X_OK) == 0) return folder / "duckdb";
  }
  return std::nullopt;
}

DuckDbProcess::DuckDbProcess(const std::filesystem::path& file, const std::string& sql)
    : name_(file.string()), errors_(memfd_create("duckdb errors", MFD_CLOEXEC)) {
  const std::optional<std::filesystem::path> program = find_duckdb();
  if (!program) {
    refuse(
        "{} is a Parquet file, and reading it needs the duckdb program. Put that on the PATH (in "
        "conda-forge it is duckdb-cli), or run launch/setup with micromamba, mamba or conda there",
        name_);
  }
  const InputFile input(file);
  if (!errors_) fail("cannot start duckdb: {}", describe_errno());
  Pipe pipe;
  output_ = std::move(pipe.outlet);

  // It reads no settings of the user's, fetches no extension, and with one thread holds least.
  Names words = {program->string(),
                 "-batch",
                 "-bail",
                 "-init",
                 "/dev/null",
                 "-c",
                 "SET autoinstall_known_extensions = false; SET threads = 1; "
                 "SET enable_external_file_cache = false; " +
                     sql};
  std::vector<char*> arguments;
  for (std::string& word : words) arguments.push_back(word.data());
  arguments.push_back(nullptr);

  const auto check = [&](int status) {
    if (status != 0) fail("cannot start {}: {}", program->string(), describe_errno(status));
  };
  posix_spawn_file_actions_t actions;
  check(posix_spawn_file_actions_init(&actions));
  const std::unique_ptr<posix_spawn_file_actions_t, int (*)(posix_spawn_file_actions_t*)> owner(
      &actions, posix_spawn_file_actions_destroy);
  check(posix_spawn_file_actions_adddup2(&actions, pipe.inlet.get(), STDOUT_FILENO));
  check(posix_spawn_file_actions_adddup2(&actions, errors_.get(), STDERR_FILENO));
  check(posix_spawn_file_actions_adddup2(&actions, input.descriptor(), 3));
  check(posix_spawn_file_actions_addopen(&actions, STDIN_FILENO, "/dev/null", O_RDONLY, 0));
  check(posix_spawn(&process_, program->c_str(), &actions, nullptr, arguments.data(), environ));
}

DuckDbProcess::~DuckDbProcess() {
  if (process_ == 0) return;
  kill(process_, SIGKILL);
  wait_for_exit();
}

int DuckDbProcess::wait_for_exit() {
  int status = 0;
  while (waitpid(process_, &status, 0) < 0 && errno == EINTR) {
  }
  process_ = 0;
  return status;
}

bool DuckDbProcess::read(std::string& text) {
  if (process_ == 0) return false;
  char piece[1 << 16];
  ssize_t got = 0;
  while ((got = ::read(output_.get(), piece, sizeof piece)) < 0) {
    if (errno != EINTR) fail("cannot read from duckdb: {}", describe_errno());
  }
  text.append(piece, got);
  if (got > 0) return true;
  const int status = wait_for_exit();
  std::string why(piece, std::max<ssize_t>(pread(errors_.get(), piece, sizeof piece, 0), 0));
  if (status == 0 && why.find("Error") == std::string::npos) return false;
  if (WIFSIGNALED(status))
    fail("duckdb was ended by signal {} while it read {}", WTERMSIG(status), name_);
  why.erase(std::min(why.find('\n'), why.size()));
  if (const size_t at = why.find(kFile); at != std::string::npos)
    why.replace(at, std::string_view(kFile).size(), name_);
  refuse("{} cannot be read as Parquet. DuckDB says: {}", name_, printable(why, 400));
}

}  // namespace weft
