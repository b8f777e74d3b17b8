// Everything that weft asks of MPI. Ranks are numbered host by host, and no wait burns a core.
#pragma once

#include <cstddef>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace weft {

class Network {
 public:
  // Starts MPI, which a process can do only once.
  Network();
  ~Network();
  Network(const Network&) = delete;
  Network& operator=(const Network&) = delete;

  int rank() const { return rank_; }
  int size() const { return size_; }
  // Whether this is the lowest rank of its host.
  bool first_of_node() const { return first_of_node_; }

  std::vector<std::string> all_gather(std::string_view mine);
  std::string broadcast(std::string text, int root);
  bool any(bool mine);

  // Start a transfer, which finish() waits for. Those between two ranks match in order, and both
  // give the same size.
  void send(int to, std::span<const std::byte> bytes);
  void receive(int from, std::span<std::byte> bytes);
  void finish();

  // Short notes on a channel of their own, for one other thread. Neither call waits.
  struct Note {
    int from = 0;
    std::string text;
  };
  void post(int to, std::string text);
  std::optional<Note> poll();

  // Ends MPI. Collective. A process that ends without it counts as failed.
  void leave();
  // From now on no wait ends and no note arrives. For a rank that is about to exit: Open MPI 5
  // aborts with a status of its own if it notices that a peer has gone first.
  void stop_listening();
  // Exits without the other ranks, in such a way that the launcher's status is `status`.
  [[noreturn]] void abort(int status);

 private:
  struct State;
  std::unique_ptr<State> state_;
  int rank_ = 0;
  int size_ = 1;
  bool first_of_node_ = true;
};

}  // namespace weft
