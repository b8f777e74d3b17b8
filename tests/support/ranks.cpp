#include "tests/support/ranks.h"

#include <fmt/format.h>

#include "runtime/cluster/linked_mpi.h"

namespace weft::test {
namespace {

// Only Open MPI 4 can be told to add no paragraph of its own to a failure.
std::string quiet(const LinkedMpi& mpi) { return mpi.open_mpi_major == 4 ? "-q " : ""; }

}  // namespace

std::string on_ranks(int ranks) {
  const LinkedMpi mpi = linked_mpi();
  return fmt::format("{} {}-np {} ", quote(mpi.mpirun), quiet(mpi), ranks);
}

std::string on_hosts(int hosts, int ranks_each) {
  const LinkedMpi mpi = linked_mpi();
  return fmt::format("env MPIRUN={} {} {} {} {}", quote(mpi.mpirun),
                     quote(source_path("tests/on-nodes")), hosts, ranks_each, quiet(mpi));
}

std::string beside_hosts(int hosts) {
  return fmt::format("{} --head {} ", quote(source_path("tests/on-nodes")), hosts);
}

bool can_make_hosts() {
  return linked_mpi().is_open_mpi() &&
         run("unshare --net --mount --uts ip link add probe type veth").status == 0;
}

}  // namespace weft::test
