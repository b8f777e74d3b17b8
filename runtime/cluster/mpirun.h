// The command line that starts this program as ranks, for each MPI's own mpirun.
#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "runtime/cluster/linked_mpi.h"

namespace weft {

struct Host {
  std::string name;
  int slots = 0;
};

// Refuses an MPI that has no mpirun.
LinkedMpi mpi_with_mpirun();

// What the shell of each rank runs: this program, in this folder, with all of `argv` but the first.
std::string rank_command(const std::vector<std::string>& argv);

// A name for one attempt, and a folder of that name for mpirun's own files. Those go with this
// object, since an mpirun that was killed leaves them.
class Scratch {
 public:
  Scratch();
  ~Scratch();
  Scratch(const Scratch&) = delete;
  Scratch& operator=(const Scratch&) = delete;

  std::string name() const { return folder_.filename(); }
  const std::filesystem::path& folder() const { return folder_; }

 private:
  std::filesystem::path folder_;
};

// Runs `line` in a shell for each rank: on this host, or else in each slot of `hosts`. The mpirun
// of watched ranks may be killed.
std::vector<std::string> mpirun_command(const LinkedMpi& mpi, int ranks,
                                        const std::vector<Host>& hosts, const Scratch& scratch,
                                        std::string line, bool is_watched);

}  // namespace weft
