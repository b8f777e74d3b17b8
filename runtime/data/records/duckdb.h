// Runs the duckdb program on a file, and reads what it prints. As a process of its own it keeps its
// C++ library apart from weft's, and weft builds and runs without it.
#pragma once

#include <sys/types.h>

#include <filesystem>
#include <optional>
#include <string>

#include "runtime/cluster/descriptor.h"

namespace weft {

// The one that launch/setup has put in the build folder, or else the first on the PATH.
std::optional<std::filesystem::path> find_duckdb();

class DuckDbProcess {
 public:
  // What `sql` calls the file. DuckDB would take some real names for patterns or addresses.
  static constexpr const char* kFile = "/dev/fd/3";

  DuckDbProcess(const std::filesystem::path& file, const std::string& sql);
  // Ends the process, if it still runs.
  ~DuckDbProcess();
  DuckDbProcess(const DuckDbProcess&) = delete;
  DuckDbProcess& operator=(const DuckDbProcess&) = delete;

  // Appends the next piece of its output. False at the end, where its failure is thrown.
  bool read(std::string& text);

 private:
  int wait_for_exit();

  std::string name_;
  Descriptor output_;
  Descriptor errors_;
  pid_t process_ = 0;
};

}  // namespace weft
