// Carries what other processes of this host write to one of this process's own streams.
#pragma once

#include <atomic>
#include <functional>
#include <string>
#include <thread>

#include "runtime/cluster/pipe.h"

namespace weft {

// Drops what cannot be written, so that nobody is stuck behind a full disk or a closed pipe.
void write_or_drop(int destination, std::string_view bytes);

class Relay {
 public:
  // Gives what is to be handed on. It is called on the relay's thread.
  using Filter = std::function<std::string(std::string_view)>;

  // `destination` is a descriptor, such as STDOUT_FILENO.
  explicit Relay(int destination, Filter filter = {});
  ~Relay() { finish(); }
  Relay(const Relay&) = delete;
  Relay& operator=(const Relay&) = delete;

  // What the other processes open for writing.
  std::string path() const;
  // The same for a child, which inherits it.
  int inlet() const { return pipe_.inlet.get(); }
  // Whether it is waiting for the destination's reader.
  bool is_stuck() const { return writing_; }
  // Hands on what has been written so far, and stops. Says whether anything ever came.
  bool finish();

 private:
  void copy_to(int destination);

  Pipe pipe_;
  std::atomic<bool> finishing_ = false;
  std::atomic<bool> writing_ = false;
  Filter filter_;
  bool used_ = false;
  std::thread thread_;
};

}  // namespace weft
