#include "runtime/device/cpu/mailbox.h"

#include <array>

#include "runtime/cluster/network.h"

namespace weft {
namespace {

// Every rank owns a ring of slots, small enough to stay in the cache. Signals go from rank to
// rank, not to a team, so teams that overlap can take turns without a barrier between them.
class SharedMailbox : public Mailbox {
 public:
  explicit SharedMailbox(Cluster& cluster)
      : first_(cluster.rank() - cluster.local_rank()),
        me_(cluster.local_rank()),
        ranks_(cluster.local_size()),
        memory_(cluster.share(ranks_ * (kSlots * sizeof(Slot) + ranks_ * sizeof(Mailbox)))),
        opened_(ranks_),
        sources_(ranks_) {}

  int64_t capacity() const override { return kSlotBytes; }

  std::byte* begin() override {
    current_ = (current_ + 1) % kSlots;
    slot(me_, current_).reads.wait_for(reads_due_[current_]);
    return slot(me_, current_).bytes.data();
  }

  std::span<const std::byte*> swap(const Team& team, int64_t, int64_t stride) override {
    reads_due_[current_] += team.size();
    for (int rank : team.ranks) {
      Mailbox& box = mailbox(me_, rank - first_);
      box.slots[box.posted.value() % kSlots] = current_;
      box.posted.add();
    }
    for (int m = 0; m < team.size(); ++m) {
      const int from = team.ranks[m] - first_;
      mailbox(from, me_).posted.wait_for(opened_[from] + 1);
      sources_[m] = open_slot(from).bytes.data() + team.index * stride;
    }
    return {sources_.data(), team.ranks.size()};
  }

  void end(const Team& team) override {
    for (int rank : team.ranks) {
      open_slot(rank - first_).reads.add();
      ++opened_[rank - first_];
    }
  }

 private:
  static constexpr int kSlots = 4;
  static constexpr int64_t kSlotBytes = 256 << 10;

  struct Slot {
    SharedCounter reads;
    std::array<std::byte, kSlotBytes> bytes;
  };
  // Which slots one rank has offered to another. No more than kSlots can be unread.
  struct Mailbox {
    SharedCounter posted;
    std::array<int, kSlots> slots;
  };

  Slot& slot(int owner, int number) const {
    return reinterpret_cast<Slot*>(memory_.data())[owner * kSlots + number];
  }
  Mailbox& mailbox(int from, int to) const {
    auto* boxes = reinterpret_cast<Mailbox*>(memory_.data() + ranks_ * kSlots * sizeof(Slot));
    return boxes[from * ranks_ + to];
  }
  Slot& open_slot(int from) const {
    return slot(from, mailbox(from, me_).slots[opened_[from] % kSlots]);
  }

  int first_, me_;
  int64_t ranks_;
  SharedMemory memory_;
  int current_ = 0;
  std::array<int64_t, kSlots> reads_due_{};
  std::vector<int64_t> opened_;
  std::vector<const std::byte*> sources_;
};

class NetworkMailbox : public Mailbox {
 public:
  explicit NetworkMailbox(Cluster& cluster)
      : network_(cluster.network()), memory_(-1, 2 * kBytes), sources_(cluster.size()) {}

  int64_t capacity() const override { return kBytes; }
  std::byte* begin() override { return memory_.data(); }

  std::span<const std::byte*> swap(const Team& team, int64_t bytes, int64_t stride) override {
    const auto outgoing = [&](int m) { return memory_.bytes().subspan(m * stride, bytes); };
    const auto incoming = [&](int m) { return memory_.bytes().subspan(kBytes + m * bytes, bytes); };
    sources_[team.index] = outgoing(team.index).data();
    // Each starts with its neighbour, so that not all send to one member at once.
    for (int distance = 1; distance < team.size(); ++distance) {
      const int from = (team.index + team.size() - distance) % team.size();
      network_.receive(team.ranks[from], incoming(from));
      sources_[from] = incoming(from).data();
    }
    for (int distance = 1; distance < team.size(); ++distance) {
      const int to = (team.index + distance) % team.size();
      network_.send(team.ranks[to], outgoing(to));
    }
    network_.finish();
    return {sources_.data(), team.ranks.size()};
  }

  void end(const Team&) override {}

 private:
  static constexpr int64_t kBytes = 4 << 20;

  Network& network_;
  SharedMemory memory_;
  std::vector<const std::byte*> sources_;
};

}  // namespace

std::unique_ptr<Mailbox> make_shared_mailbox(Cluster& cluster) {
  return std::make_unique<SharedMailbox>(cluster);
}

std::unique_ptr<Mailbox> make_network_mailbox(Cluster& cluster) {
  return std::make_unique<NetworkMailbox>(cluster);
}

}  // namespace weft
