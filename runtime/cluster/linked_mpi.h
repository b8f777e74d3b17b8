// The MPI library that this process has loaded. It need not be the one whose mpirun is first on
// the PATH, nor, since Open MPI 4 and 5 share a library name, the one that weft was compiled with.
#pragma once

#include <filesystem>
#include <string>

namespace weft {

struct LinkedMpi {
  std::string version;     // "Open MPI v4.1.4"
  int open_mpi_major = 0;  // 0 for MPICH and its descendants.
  bool has_pmix = false;
  std::filesystem::path mpirun;  // Installed with the library. Empty if none is.

  bool is_open_mpi() const { return open_mpi_major > 0; }
};

// It does not start MPI.
LinkedMpi linked_mpi();

}  // namespace weft
