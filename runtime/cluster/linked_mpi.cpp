#include "runtime/cluster/linked_mpi.h"

#include <dlfcn.h>
#include <mpi.h>
#include <unistd.h>

#include <cstdlib>
#include <cstring>
#include <sstream>
#include <vector>

#include "layouts/messages.h"

namespace weft {
namespace {

namespace fs = std::filesystem;

// The start of the library's own description, in which MPICH has a tab.
std::string library_version() {
  char text[MPI_MAX_LIBRARY_VERSION_STRING] = "";
  int length = 0;
  if (MPI_Get_library_version(text, &length) != MPI_SUCCESS) fail("MPI_Get_library_version failed");
  std::istringstream line(std::string(text, std::strcspn(text, ",\n")));
  std::vector<std::string> words;
  for (std::string word; line >> word;) {
    if (word != "Version:") words.push_back(word);
  }
  return join(words, " ");
}

// The library lies somewhere under PREFIX/lib, and its launcher in PREFIX/bin. Debian keeps several
// MPIs under /usr, where plain `mpirun` may be any of them, so the specific name comes first.
fs::path find_mpirun(bool open_mpi) {
  Dl_info library{};
  if (dladdr(reinterpret_cast<void*>(&PMPI_Get_library_version), &library) == 0) return {};
  std::error_code missing;
  for (fs::path folder = fs::canonical(library.dli_fname, missing); folder.has_relative_path();
       folder = folder.parent_path()) {
    if (folder.filename() != "lib" && folder.filename() != "lib64") continue;
    for (const char* name : {open_mpi ? "mpirun.openmpi" : "mpiexec.hydra", "mpirun"}) {
      fs::path program = folder.parent_path() / "bin" / name;
      if (access(program.c_str(), X_OK) == 0) return program;
    }
  }
  return {};
}

}  // namespace

LinkedMpi linked_mpi() {
  constexpr std::string_view kOpenMpi = "Open MPI v";
  LinkedMpi mpi{library_version()};
  if (mpi.version.starts_with(kOpenMpi))
    mpi.open_mpi_major = std::atoi(mpi.version.c_str() + kOpenMpi.size());
  mpi.has_pmix = mpi.is_open_mpi() || dlsym(RTLD_DEFAULT, "PMIx_Init") != nullptr;
  mpi.mpirun = find_mpirun(mpi.is_open_mpi());
  return mpi;
}

}  // namespace weft
