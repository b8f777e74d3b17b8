#include "runtime/cluster/network.h"

#include <mpi.h>

#include <algorithm>
#include <atomic>
#include <climits>
#include <cstdlib>
#include <list>

#include "layouts/messages.h"
#include "layouts/status.h"
#include "runtime/cluster/linked_mpi.h"
#include "runtime/cluster/resources.h"
#include "runtime/cluster/wait.h"

namespace weft {
namespace {

// MPI counts in int.
constexpr size_t kLargestMessage = size_t{1} << 30;

void check(int status, const char* call) {
  if (status == MPI_SUCCESS) return;
  char text[MPI_MAX_ERROR_STRING] = "";
  int length = 0;
  MPI_Error_string(status, text, &length);
  throw StatusError(lost_status(), fmt::format("{} failed: {}", call, text));
}

bool on_one_host() {
  const int64_t ranks = number_from_environment("OMPI_COMM_WORLD_SIZE", 0);
  if (ranks > 0) return ranks == number_from_environment("OMPI_COMM_WORLD_LOCAL_SIZE", 0);
  return number_from_environment("SLURM_STEP_NUM_NODES", 0) == 1;
}

void choose_open_mpi_defaults() {
  const auto prefer = [](const char* name, const char* value) { setenv(name, value, 0); };
  const bool fifth = linked_mpi().open_mpi_major >= 5;
  // Looking for fast fabrics takes 0.2 s, and one host has no use for them.
  if (on_one_host()) prefer("OMPI_MCA_pml", "ob1");
  // Nor for TCP, of which Open MPI 5 complains where the host's address is on no network.
  if (on_one_host() && fifth) prefer("OMPI_MCA_btl", "self,sm");
  // Open MPI 5 aborts a rank whose socket to another host closes. If it did so at once, mpirun
  // would blame that rank, and end the job before the one that really died was named.
  if (!on_one_host() && fifth) prefer("OMPI_MCA_opal_abort_delay", "2");
  // Containers forbid reading another process's memory, and Open MPI complains at every message.
  fifth ? prefer("OMPI_MCA_smsc", "^cma")
        : prefer("OMPI_MCA_btl_vader_single_copy_mechanism", "none");
}

}  // namespace

struct Network::State {
  struct Posted {
    std::string text;
    MPI_Request request = MPI_REQUEST_NULL;
  };

  MPI_Comm world = MPI_COMM_NULL;
  MPI_Comm notes = MPI_COMM_NULL;
  std::vector<MPI_Request> requests;
  std::list<Posted> posted;
  // A note arrives in two steps, so that a sender that freezes halfway blocks nobody.
  std::list<std::pair<int, Posted>> arriving;
  std::atomic<bool> deaf = false;

  MPI_Request* next_request() { return &requests.emplace_back(MPI_REQUEST_NULL); }
};

Network::Network() : state_(std::make_unique<State>()) {
  choose_open_mpi_defaults();
  int threading = 0;
  check(MPI_Init_thread(nullptr, nullptr, MPI_THREAD_MULTIPLE, &threading), "MPI_Init_thread");
  if (threading != MPI_THREAD_MULTIPLE) fail("this MPI was built without MPI_THREAD_MULTIPLE");
  check(MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN), "MPI_Comm_set_errhandler");

  int dealt = 0;
  check(MPI_Comm_rank(MPI_COMM_WORLD, &dealt), "MPI_Comm_rank");
  MPI_Comm node = MPI_COMM_NULL;
  check(MPI_Comm_split_type(MPI_COMM_WORLD, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &node),
        "MPI_Comm_split_type");
  int first = dealt;
  check(MPI_Bcast(&first, 1, MPI_INT, 0, node), "MPI_Bcast");
  check(MPI_Comm_free(&node), "MPI_Comm_free");
  first_of_node_ = first == dealt;

  check(MPI_Comm_split(MPI_COMM_WORLD, 0, /*key=*/first, &state_->world), "MPI_Comm_split");
  check(MPI_Comm_dup(state_->world, &state_->notes), "MPI_Comm_dup");
  check(MPI_Comm_rank(state_->world, &rank_), "MPI_Comm_rank");
  check(MPI_Comm_size(state_->world, &size_), "MPI_Comm_size");
  state_->requests.reserve(1024 + 4 * size_);
}

Network::~Network() = default;

void Network::leave() {
  while (poll()) {
  }
  // MPI may not end with requests that are neither complete nor freed.
  for (State::Posted& note : state_->posted)
    check(MPI_Request_free(&note.request), "MPI_Request_free");
  check(MPI_Finalize(), "MPI_Finalize");
}

void Network::stop_listening() { state_->deaf = true; }

void Network::abort(int status) {
#ifndef OPEN_MPI
  // After a plain exit, MPICH's launcher kills the other ranks and reports that signal.
  MPI_Abort(MPI_COMM_WORLD, status);
#endif
  std::_Exit(status);
}

std::vector<std::string> Network::all_gather(std::string_view mine) {
  const auto length = static_cast<int64_t>(mine.size());
  std::vector<int64_t> lengths(size_);
  check(MPI_Iallgather(&length, 1, MPI_INT64_T, lengths.data(), 1, MPI_INT64_T, state_->world,
                       state_->next_request()),
        "MPI_Iallgather");
  finish();

  std::vector<int> counts, offsets;
  int64_t total = 0;
  for (int64_t each : lengths) {
    counts.push_back(static_cast<int>(each));
    offsets.push_back(static_cast<int>(total));
    total += each;
  }
  if (total > INT_MAX) fail("cannot gather {} from the ranks at once", format_bytes(total));
  std::string joined(total, '\0');
  check(MPI_Iallgatherv(mine.data(), counts[rank_], MPI_BYTE, joined.data(), counts.data(),
                        offsets.data(), MPI_BYTE, state_->world, state_->next_request()),
        "MPI_Iallgatherv");
  finish();

  std::vector<std::string> texts(size_);
  for (int r = 0; r < size_; ++r) texts[r] = joined.substr(offsets[r], counts[r]);
  return texts;
}

std::string Network::broadcast(std::string text, int root) {
  uint64_t length = text.size();
  check(MPI_Ibcast(&length, 1, MPI_UINT64_T, root, state_->world, state_->next_request()),
        "MPI_Ibcast");
  finish();
  text.resize(length);
  for (size_t at = 0; at < length; at += kLargestMessage) {
    check(MPI_Ibcast(text.data() + at, static_cast<int>(std::min(kLargestMessage, length - at)),
                     MPI_BYTE, root, state_->world, state_->next_request()),
          "MPI_Ibcast");
  }
  finish();
  return text;
}

bool Network::any(bool mine) {
  const int input = mine ? 1 : 0;
  int output = 0;
  check(MPI_Iallreduce(&input, &output, 1, MPI_INT, MPI_MAX, state_->world, state_->next_request()),
        "MPI_Iallreduce");
  finish();
  return output != 0;
}

void Network::send(int to, std::span<const std::byte> bytes) {
  for (size_t at = 0; at < bytes.size(); at += kLargestMessage) {
    const auto count = static_cast<int>(std::min(kLargestMessage, bytes.size() - at));
    check(MPI_Isend(&bytes[at], count, MPI_BYTE, to, 0, state_->world, state_->next_request()),
          "MPI_Isend");
  }
}

void Network::receive(int from, std::span<std::byte> bytes) {
  for (size_t at = 0; at < bytes.size(); at += kLargestMessage) {
    const auto count = static_cast<int>(std::min(kLargestMessage, bytes.size() - at));
    check(MPI_Irecv(&bytes[at], count, MPI_BYTE, from, 0, state_->world, state_->next_request()),
          "MPI_Irecv");
  }
}

void Network::finish() {
  for (MPI_Request& request : state_->requests) {
    wait_until([&] {
      if (state_->deaf) return false;
      int done = 0;
      check(MPI_Test(&request, &done, MPI_STATUS_IGNORE), "MPI_Test");
      return done != 0;
    });
  }
  state_->requests.clear();
}

// A note to or from a rank that has gone fails. That is no news, so it is dropped.
void Network::post(int to, std::string text) {
  state_->posted.remove_if([](State::Posted& note) {
    int done = 0;
    return MPI_Test(&note.request, &done, MPI_STATUS_IGNORE) != MPI_SUCCESS || done != 0;
  });
  State::Posted& note = state_->posted.emplace_back(State::Posted{std::move(text)});
  if (MPI_Isend(note.text.data(), static_cast<int>(note.text.size()), MPI_BYTE, to, 0,
                state_->notes, &note.request) != MPI_SUCCESS) {
    state_->posted.pop_back();
  }
}

std::optional<Network::Note> Network::poll() {
  if (state_->deaf) return std::nullopt;
  // Open MPI reads its sockets on only one call in several, and a probe looks before it reads.
  constexpr int kProbes = 12;
  for (int misses = 0; misses < kProbes;) {
    int found = 0, length = 0;
    MPI_Message message = MPI_MESSAGE_NULL;
    MPI_Status status;
    check(MPI_Improbe(MPI_ANY_SOURCE, 0, state_->notes, &found, &message, &status), "MPI_Improbe");
    if (found == 0) {
      misses = state_->arriving.empty() ? misses + 1 : kProbes;
      continue;
    }
    check(MPI_Get_count(&status, MPI_BYTE, &length), "MPI_Get_count");
    State::Posted& note =
        state_->arriving.emplace_back(status.MPI_SOURCE, State::Posted{std::string(length, '\0')})
            .second;
    check(MPI_Imrecv(note.text.data(), length, MPI_BYTE, &message, &note.request), "MPI_Imrecv");
  }
  for (auto it = state_->arriving.begin(); it != state_->arriving.end();) {
    int done = 0;
    if (MPI_Test(&it->second.request, &done, MPI_STATUS_IGNORE) != MPI_SUCCESS) {
      it = state_->arriving.erase(it);
    } else if (done != 0) {
      Note note{it->first, std::move(it->second.text)};
      state_->arriving.erase(it);
      return note;
    } else {
      ++it;
    }
  }
  return std::nullopt;
}

}  // namespace weft
