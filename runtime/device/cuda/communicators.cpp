#include "runtime/device/cuda/communicators.h"

#include <cstdlib>
#include <future>
#include <utility>

#include "runtime/device/cuda/patience.h"

namespace weft::cuda {
namespace {

// Connecting many GPUs takes NCCL a while, however short the timeout for a silent rank is.
constexpr double kLeastSecondsToConnect = 120;
constexpr std::chrono::seconds kAbortLimit{5};

void check_nccl(ncclResult_t status, std::string_view during) {
  if (status == ncclSuccess || status == ncclInProgress) return;
  // These are how a link, a peer or a GPU that has gone shows.
  const bool is_lost =
      status == ncclSystemError || status == ncclRemoteError || status == ncclUnhandledCudaError;
  throw StatusError(is_lost ? lost_status() : 1,
                    fmt::format("NCCL failed during {}: {}. {}", during, ncclGetErrorString(status),
                                ncclGetLastError(nullptr)));
}

int version_code() {
  int version = 0;
  check_nccl(ncclGetVersion(&version), "its start");
  return version;
}

ncclResult_t state_of(ncclComm_t communicator, std::string_view during) {
  ncclResult_t state = ncclSuccess;
  check_nccl(ncclCommGetAsyncError(communicator, &state), during);
  check_nccl(state, during);
  return state;
}

// One row of a part, with its addresses.
struct Piece {
  Part part;
  std::byte* input;
  std::byte* output;
};

void issue(const Piece& piece, CollectiveKind kind, ncclRedOp_t op, int members,
           ncclComm_t communicator, cudaStream_t stream, std::string_view what) {
  const DType element = piece.part.input.type;
  const ncclDataType_t type = element == DType::f32    ? ncclFloat32
                              : element == DType::bf16 ? ncclBfloat16
                                                       : ncclInt32;
  const auto send = [&](const PeerMessage& message) {
    check_nccl(ncclSend(piece.input + message.offset * size_of(element), message.count, type,
                        message.member, communicator, stream),
               what);
  };
  const auto receive = [&](const PeerMessage& message) {
    check_nccl(ncclRecv(piece.output + message.offset * size_of(element), message.count, type,
                        message.member, communicator, stream),
               what);
  };
  const int64_t count = piece.part.input.elements();
  switch (kind) {
    case CollectiveKind::all_reduce:
      return check_nccl(
          ncclAllReduce(piece.input, piece.output, count, type, op, communicator, stream), what);
    case CollectiveKind::all_gather:
      return check_nccl(ncclAllGather(piece.input, piece.output, count, type, communicator, stream),
                        what);
    case CollectiveKind::reduce_scatter:
      return check_nccl(ncclReduceScatter(piece.input, piece.output, count / members, type, op,
                                          communicator, stream),
                        what);
    case CollectiveKind::all_to_all:
      for (int member = 0; member < members; ++member) {
        const PeerMessage block{member, member * (count / members), count / members};
        send(block);
        receive(block);
      }
      return;
    case CollectiveKind::exchange:
      std::for_each(piece.part.sends.begin(), piece.part.sends.end(), send);
      std::for_each(piece.part.receives.begin(), piece.part.receives.end(), receive);
  }
}

}  // namespace

std::string describe(const Collective& collective, const Group& group) {
  std::string text = fmt::format("{} over {}", name_of(collective.kind), join(group.axes));
  if (!collective.parts.empty()) text += " of " + collective.parts[0].tensor;
  if (collective.parts.size() > 1) text += fmt::format(" and {} more", collective.parts.size() - 1);
  return text;
}

std::string nccl_version() {
  const int version = version_code();
  return fmt::format("NCCL {}.{}.{}", version / 10000, version / 100 % 100, version % 100);
}

void Communicators::connect(const std::vector<Group>& groups) {
  if (groups.empty()) return;
  // Each group's first member makes its id. A program may list the same ranks twice.
  std::vector<ncclUniqueId> ids(groups.size());
  for (size_t g = 0; g < groups.size(); ++g) {
    const auto same = [&](const Group& other) { return key_of(other) == key_of(groups[g]); };
    if (groups[g].index == 0 && find(groups[g]) == nullptr &&
        std::none_of(groups.begin(), groups.begin() + g, same)) {
      check_nccl(ncclGetUniqueId(&ids[g]), "its start");
    }
  }
  const std::vector<std::string> all = peers_.all_gather(
      {reinterpret_cast<const char*>(ids.data()), ids.size() * sizeof(ncclUniqueId)});

  for (size_t g = 0; g < groups.size(); ++g) {
    const Group& group = groups[g];
    if (find(group) != nullptr) continue;
    ncclUniqueId id{};
    all[group.ranks[0]].copy(id.internal, sizeof id, g * sizeof id);
    ncclConfig_t config = NCCL_CONFIG_INITIALIZER;
    // The non-blocking communicators of NCCL 2.26 hang at random.
    config.blocking = version_code() / 100 == 226 ? 1 : 0;
    const std::string what = "the NCCL connections over " + join(group.axes);
    streams_.emplace(stream_key_of(group), make_stream(true));
    Link& link = links_.emplace_back(Link{key_of(group)});
    const ncclResult_t status = ncclCommInitRankConfig(
        &link.communicator, static_cast<int>(group.ranks.size()), id, group.index, &config);
    settle(link.communicator, status, what);
  }
}

kernels::cuda::Launch Communicators::prepare(const kernels::cuda::LaunchList& list,
                                             const Collective& collective, const Group& group) {
  std::vector<Piece> pieces;
  for (const Part& part : collective.parts) {
    const bool moves = collective.kind == CollectiveKind::exchange
                           ? !part.sends.empty() || !part.receives.empty()
                           : part.input.elements() > 0;
    Part row = part;
    for (kernels::View* view : {&row.input, &row.output}) view->extents[0] /= part.rows;
    for (int64_t r = 0; moves && r < part.rows; ++r) {
      pieces.push_back({row, list.address(row.input), list.address(row.output)});
      for (kernels::View* view : {&row.input, &row.output}) view->offset += view->elements();
    }
  }
  const ncclRedOp_t op = collective.reduction == kernels::Reduction::max   ? ncclMax
                         : collective.reduction == kernels::Reduction::min ? ncclMin
                                                                           : ncclSum;
  return [this, pieces, op, kind = collective.kind, members = static_cast<int>(group.ranks.size()),
          communicator = find(group), what = describe(collective, group)](cudaStream_t stream) {
    if (pieces.empty()) return;
    check_nccl(ncclGroupStart(), what);
    for (const Piece& piece : pieces) issue(piece, kind, op, members, communicator, stream, what);
    settle(communicator, ncclGroupEnd(), what);
  };
}

void Communicators::check_health(std::string_view during) const {
  for (const Link& link : links_) state_of(link.communicator, during);
}

void Communicators::close() {
  constexpr std::string_view kWhat = "the closing of the NCCL connections";
  while (!links_.empty()) {
    ncclComm_t communicator = links_.front().communicator;
    settle(communicator, ncclCommFinalize(communicator), kWhat);
    links_.erase(links_.begin());
    check_nccl(ncclCommDestroy(communicator), kWhat);
  }
}

// An abort waits for the stream, which another communicator's kernel may hold up. So all of them
// are aborted at once.
bool Communicators::abort() {
  std::vector<std::future<void>> endings;
  for (const Link& link : std::exchange(links_, {})) {
    if (link.communicator == nullptr) continue;
    std::packaged_task<void()> ending([communicator = link.communicator, ordinal = ordinal_] {
      if (cudaSetDevice(ordinal) == cudaSuccess) ncclCommAbort(communicator);
    });
    endings.push_back(ending.get_future());
    std::thread(std::move(ending)).detach();
  }
  const auto deadline = std::chrono::steady_clock::now() + kAbortLimit;
  return std::all_of(endings.begin(), endings.end(), [&](const std::future<void>& ending) {
    return ending.wait_until(deadline) == std::future_status::ready;
  });
}

// NCCL_LAUNCH_ORDER_IMPLICIT=1 makes NCCL start all communicators' kernels in the host's order.
// Before 2.26 it has no such setting, and one stream for all has that effect.
Communicators::Key Communicators::stream_key_of(const Group& group) {
  const char* ordered = std::getenv("NCCL_LAUNCH_ORDER_IMPLICIT");
  const bool shares =
      ordered != nullptr && std::string_view(ordered) == "1" && version_code() < 22600;
  return shares ? Key() : key_of(group);
}

ncclComm_t Communicators::find(const Group& group) const {
  for (const Link& link : links_) {
    if (link.key == key_of(group)) return link.communicator;
  }
  return nullptr;
}

void Communicators::settle(ncclComm_t communicator, ncclResult_t status,
                           std::string_view what) const {
  check_nccl(status, what);
  const Patience patience(peers_, what, std::max(peers_.timeout(), kLeastSecondsToConnect));
  while (state_of(communicator, what) == ncclInProgress) patience.pause();
}

}  // namespace weft::cuda
