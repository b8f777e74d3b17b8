// Command lines that start several ranks.
#pragma once

#include <string>

#include "tests/support/support.h"

namespace weft::test {

inline std::string on_ranks(int ranks) { return "mpirun -q -np " + std::to_string(ranks) + " "; }

// The hosts are node0, node1 and so on.
inline std::string on_hosts(int hosts, int ranks_each) {
  return quote(source_path("tests/on-nodes")) + " " + std::to_string(hosts) + " " +
         std::to_string(ranks_each) + " -q ";
}

inline bool can_make_hosts() {
  return run("unshare --net --mount --uts ip link add probe type veth").status == 0;
}

inline int count_of(const std::string& text, const std::string& word) {
  int count = 0;
  for (size_t at = text.find(word); at != std::string::npos; at = text.find(word, at + 1)) ++count;
  return count;
}

}  // namespace weft::test

#define SKIP_WITHOUT_HOSTS() \
  if (!weft::test::can_make_hosts()) GTEST_SKIP() << "making hosts needs root and namespaces"
