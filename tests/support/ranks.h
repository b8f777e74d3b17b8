// Command lines that start several ranks.
#pragma once

#include <string>

#include "tests/support/support.h"

namespace weft::test {

// By the mpirun of the MPI that weft is linked with.
std::string on_ranks(int ranks);

// The hosts are node0, node1 and so on.
std::string on_hosts(int hosts, int ranks_each);
// A command that reaches such hosts by ssh.
std::string beside_hosts(int hosts);
bool can_make_hosts();

// A rank's number, as its shell reads it under any launcher.
constexpr const char* kRankInShell = "${OMPI_COMM_WORLD_RANK:-$PMI_RANK}";

inline int count_of(const std::string& text, const std::string& word) {
  int count = 0;
  for (size_t at = text.find(word); at != std::string::npos; at = text.find(word, at + 1)) ++count;
  return count;
}

}  // namespace weft::test

#define SKIP_WITHOUT_HOSTS()         \
  if (!weft::test::can_make_hosts()) \
  GTEST_SKIP() << "making hosts needs root, namespaces and Open MPI"
