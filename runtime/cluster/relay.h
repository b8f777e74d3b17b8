// Carries what other processes of this host write to one of this process's own streams.
#pragma once

#include <atomic>
#include <string>
#include <thread>

#include "runtime/cluster/descriptor.h"

namespace weft {

class Relay {
 public:
  // `destination` is a descriptor, such as STDOUT_FILENO.
  explicit Relay(int destination);
  ~Relay() { finish(); }
  Relay(const Relay&) = delete;
  Relay& operator=(const Relay&) = delete;

  // What the other processes open for writing.
  std::string path() const;
  // Hands on what has been written so far, and stops. Says whether anything ever came.
  bool finish();

 private:
  void copy_to(int destination);

  Descriptor outlet_, inlet_;
  std::atomic<bool> finishing_ = false;
  bool used_ = false;
  std::thread thread_;
};

}  // namespace weft
