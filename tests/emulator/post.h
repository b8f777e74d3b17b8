// Messages between emulated GPUs, over the MPI that the process has started. Nothing here blocks.
// Ranks are those of MPI_COMM_WORLD, on which weft itself sends nothing.
#pragma once

#include <memory>
#include <optional>
#include <string>

namespace weft::emulator {

// 0 in a process without MPI.
int world_rank();

// A message on its way out or in. Messages between two ranks with one tag keep their order.
class Letter {
 public:
  static constexpr int kAnyone = -1;

  static Letter send(int to, int tag, std::string text);
  static Letter receive(int from, int tag);

  // Whether it has left, or arrived.
  bool is_done();
  const std::string& text() const;

 private:
  struct State;
  std::shared_ptr<State> state_;
};

}  // namespace weft::emulator
