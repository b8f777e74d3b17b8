#include "tests/emulator/post.h"

#include <mpi.h>

#include <climits>

#include "tests/emulator/machine.h"

namespace weft::emulator {

int world_rank() {
  int started = 0;
  int rank = 0;
  if (MPI_Initialized(&started) == MPI_SUCCESS && started != 0)
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  return rank;
}

// A call that fails leaves the letter undone for ever, as NCCL waits for ever for a rank that died.
struct Letter::State {
  int peer = 0;
  int tag = 0;
  bool posted = false;
  bool lost = false;
  MPI_Request request = MPI_REQUEST_NULL;
  std::unique_ptr<std::string> text = std::make_unique<std::string>();

  // After an abort MPI may still use the bytes.
  ~State() {
    if (request != MPI_REQUEST_NULL) std::ignore = text.release();
  }
};

Letter Letter::send(int to, int tag, std::string text) {
  if (text.size() > INT_MAX) fault("a message of NCCL's is longer than 2 GB");
  Letter letter = receive(to, tag);
  State& state = *letter.state_;
  *state.text = std::move(text);
  state.posted = true;
  state.lost = MPI_Isend(state.text->data(), static_cast<int>(state.text->size()), MPI_BYTE, to,
                         tag, MPI_COMM_WORLD, &state.request) != MPI_SUCCESS;
  return letter;
}

Letter Letter::receive(int from, int tag) {
  Letter letter;
  letter.state_ = std::make_shared<State>();
  letter.state_->peer = from == kAnyone ? MPI_ANY_SOURCE : from;
  letter.state_->tag = tag;
  return letter;
}

bool Letter::is_done() {
  State& state = *state_;
  int flag = 0;
  if (!state.posted && !state.lost) {
    MPI_Message message = MPI_MESSAGE_NULL;
    MPI_Status status{};
    state.lost =
        MPI_Improbe(state.peer, state.tag, MPI_COMM_WORLD, &flag, &message, &status) != MPI_SUCCESS;
    if (state.lost || flag == 0) return false;
    int bytes = 0;
    MPI_Get_count(&status, MPI_BYTE, &bytes);
    state.text->resize(bytes);
    state.posted = true;
    state.lost =
        MPI_Imrecv(state.text->data(), bytes, MPI_BYTE, &message, &state.request) != MPI_SUCCESS;
  }
  state.lost = state.lost || MPI_Test(&state.request, &flag, MPI_STATUS_IGNORE) != MPI_SUCCESS;
  return !state.lost && flag != 0;
}

const std::string& Letter::text() const { return *state_->text; }

}  // namespace weft::emulator
