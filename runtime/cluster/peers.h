// The little that a back end knows of the other ranks. It has no MPI in it, so the CUDA module
// links none.
#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace weft {

class Peers {
 public:
  virtual ~Peers() = default;

  // Ranks are numbered host by host, however the launcher dealt them.
  virtual int rank() const = 0;
  virtual int size() const = 0;

  // Every rank's bytes, by rank. Collective.
  virtual std::vector<std::string> all_gather(std::string_view mine) = 0;

  // Says what this rank is about to wait for, such as "all_reduce over data of fc1.weight", for the
  // message that ends a stuck job; empty once it waits no more. Cheap enough for every collective.
  virtual void waiting_for(std::string_view what) = 0;

  // How long a silent rank is waited for, in seconds.
  virtual double timeout() const = 0;
};

}  // namespace weft
