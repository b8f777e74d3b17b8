// One round of a collective: each member of a team fills a small buffer, then reads the others'.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <vector>

#include "runtime/cluster/cluster.h"

namespace weft {

struct Team {
  std::vector<int> ranks;
  int index = 0;  // This rank's place in `ranks`.
  bool one_host = true;

  int size() const { return static_cast<int>(ranks.size()); }
};

class Mailbox {
 public:
  virtual ~Mailbox() = default;

  // No round's `bytes`, times the team's size, may be more.
  virtual int64_t capacity() const = 0;

  // Starts a round, and gives the buffer to fill.
  virtual std::byte* begin() = 0;
  // Gives member m the `bytes` at m * stride of the buffer, so all the same ones if `stride` is 0.
  // Returns where each member's bytes for this rank are. They stay until end().
  virtual std::span<const std::byte*> swap(const Team& team, int64_t bytes, int64_t stride) = 0;
  virtual void end(const Team& team) = 0;
};

// For teams within one host. Collective over all ranks.
std::unique_ptr<Mailbox> make_shared_mailbox(Cluster& cluster);
// For any team.
std::unique_ptr<Mailbox> make_network_mailbox(Cluster& cluster);

}  // namespace weft
