#include "tests/emulator/threads.h"

#include <array>
#include <bit>
#include <boost/context/fiber.hpp>
#include <boost/context/protected_fixedsize_stack.hpp>
#include <cstring>
#include <memory>
#include <vector>

#include "tests/emulator/machine.h"

namespace weft::emulator {

Place place;

namespace {

using boost::context::fiber;

constexpr unsigned kLanes = 32;
constexpr size_t kStackBytes = 128 << 10;

enum class State : uint8_t { ready, at_warp, at_block, done };

struct Copy {
  void* to;
  const void* from;
  int bytes;
};

struct Thread {
  fiber self;       // While it is not running,
  fiber scheduler;  // and while it is.
  State state = State::done;
  unsigned meetings = 0;
  std::vector<Copy> copies;
};

// A warp's offers alternate between two boards, since its first lane goes on to the next meeting
// before its last one has read the present board.
struct Warp {
  std::array<std::array<Offer, kLanes>, 2> boards;
  std::array<std::array<float, 8>, 16> product;
};

class Block {
 public:
  void run(const Kernel& kernel, const void* arguments, unsigned count, bool backwards) {
    kernel_ = &kernel;
    arguments_ = arguments;
    start(0);
    resume(0);
    if (threads_[0].state == State::done) {
      for (unsigned t = 1; t < count; ++t) {
        place.thread.x = backwards ? count - t : t;
        kernel.call(kernel.function, arguments);
      }
      return;
    }
    if (count % kLanes != 0) fault("a block whose threads meet must be made of whole warps");
    for (unsigned t = 1; t < count; ++t) start(t);
    for (;;) {
      unsigned waiting = 0;
      for (unsigned first = 0; first < count; first += kLanes) {
        if (run_warp(backwards ? count - kLanes - first : first)) waiting += kLanes;
      }
      if (waiting == 0) return;
      if (waiting != count) fault("some threads of a block returned before a barrier");
      for (unsigned t = 0; t < count; ++t) threads_[t].state = State::ready;
    }
  }

  Thread& current() {
    if (current_ == nullptr) fault("a thread waits for others, though its block's first did not");
    return *current_;
  }
  Warp& warp() { return warps_[place.thread.x / kLanes]; }

  void pause(State state) {
    Thread& thread = current();
    thread.state = state;
    thread.scheduler = std::move(thread.scheduler).resume();
  }

 private:
  void start(unsigned t) {
    Thread& thread = threads_[t];
    thread.state = State::ready;
    thread.meetings = 0;
    if (thread.self) return;
    // Stacks of one size would all start on the same sets of the cache.
    boost::context::protected_fixedsize_stack stack(kStackBytes);
    thread.self = fiber(std::allocator_arg, stack, [this, &thread, t](fiber&& scheduler) -> fiber {
      asm volatile("" : : "r"(__builtin_alloca(t % 61 * 64 + 64)));
      thread.scheduler = std::move(scheduler);
      for (;;) {
        kernel_->call(kernel_->function, arguments_);
        if (!thread.copies.empty()) fault("a thread returned with copies under way");
        pause(State::done);
      }
    });
  }

  void resume(unsigned t) {
    place.thread.x = t;
    current_ = &threads_[t];
    current_->self = std::move(current_->self).resume();
    current_ = nullptr;
  }

  // Runs a warp as far as it can go, and returns whether that is a barrier.
  bool run_warp(unsigned first) {
    for (;;) {
      for (unsigned t = first; t < first + kLanes; ++t) {
        if (threads_[t].state == State::ready) resume(t);
      }
      const State state = threads_[first].state;
      for (unsigned t = first; t < first + kLanes; ++t) {
        if (threads_[t].state != state) fault("the lanes of a warp wait for different things");
        if (state == State::at_warp) threads_[t].state = State::ready;
      }
      if (state != State::at_warp) return state == State::at_block;
    }
  }

  const Kernel* kernel_ = nullptr;
  const void* arguments_ = nullptr;
  Thread* current_ = nullptr;
  std::array<Thread, 1024> threads_;
  std::array<Warp, 1024 / kLanes> warps_{};
};

// Its fibers never end, so it is never destroyed.
Block& block() {
  static Block& only = *new Block;
  return only;
}

float half_of(unsigned pair, unsigned half) {
  return std::bit_cast<float>(half == 0 ? pair << 16 : pair & 0xffff0000U);
}

// The fragments of mma.m16n8k16, as the PTX manual lays them out.
void multiply(const Offer* lanes, Warp& warp) {
  std::array<std::array<float, 16>, 16> a{};
  std::array<std::array<float, 8>, 16> b{};
  for (unsigned lane = 0; lane < kLanes; ++lane) {
    const unsigned group = lane >> 2, pair = lane % 4 * 2;
    for (unsigned i = 0; i < 8; ++i) {
      const unsigned row = (i < 2 || (i >= 4 && i < 6)) ? group : group + 8;
      a[row][pair + (i & 1) + (i >= 4 ? 8 : 0)] = half_of(lanes[lane].words[i / 2], i & 1);
    }
    for (unsigned i = 0; i < 4; ++i) {
      b[pair + (i & 1) + (i >= 2 ? 8 : 0)][group] = half_of(lanes[lane].words[4 + i / 2], i & 1);
    }
  }
  for (int row = 0; row < 16; ++row) {
    std::array<float, 8> sums{};
    for (int k = 0; k < 16; ++k) {
      for (int col = 0; col < 8; ++col) sums[col] += a[row][k] * b[k][col];
    }
    warp.product[row] = sums;
  }
}

}  // namespace

void run_grid(const Kernel& kernel, const void* arguments, Triple grid, unsigned threads,
              unsigned long shared_bytes, bool backwards) {
  std::vector<char> shared(shared_bytes);
  place = {{}, {}, {threads, 1, 1}, grid, shared.data()};
  const uint64_t blocks = uint64_t{grid.x} * grid.y;
  for (uint64_t turn = 0; turn < blocks; ++turn) {
    const uint64_t b = backwards ? blocks - 1 - turn : turn;
    place.block = {static_cast<unsigned>(b % grid.x), static_cast<unsigned>(b / grid.x), 0};
    std::fill(shared.begin(), shared.end(), kPoison);
    block().run(kernel, arguments, threads, backwards);
  }
}

void meet_block() { block().pause(State::at_block); }

const Offer* meet_warp(unsigned lanes, const Offer& offer) {
  if (lanes != 0xffffffffU) fault("only whole warps can meet");
  Block& all = block();
  Offer* board = all.warp().boards[all.current().meetings++ % 2].data();
  board[place.thread.x % kLanes] = offer;
  all.pause(State::at_warp);
  return board;
}

void start_copy(void* to, const void* from, int bytes) {
  if ((reinterpret_cast<uintptr_t>(to) | reinterpret_cast<uintptr_t>(from)) % bytes != 0) {
    fault("an asynchronous copy is misaligned");
  }
  std::memset(to, kPoison, bytes);
  block().current().copies.push_back({to, from, bytes});
}

void finish_copies() {
  std::vector<Copy>& copies = block().current().copies;
  for (const Copy& copy : copies) {
    copy.from == nullptr ? std::memset(copy.to, 0, copy.bytes)
                         : std::memcpy(copy.to, copy.from, copy.bytes);
  }
  copies.clear();
}

void load_matrices(const void* row, bool columns, unsigned (&pairs)[4]) {
  if (reinterpret_cast<uintptr_t>(row) % 16 != 0) fault("a row for ldmatrix is misaligned");
  Offer mine{};
  std::memcpy(mine.words, row, 16);
  const Offer* rows = meet_warp(0xffffffffU, mine);
  const unsigned group = place.thread.x % kLanes / 4, member = place.thread.x % 4;
  for (unsigned i = 0; i < 4; ++i) {
    const Offer* matrix = rows + 8 * i;
    const auto down = [&](unsigned r) {
      return matrix[r].words[group / 2] >> group % 2 * 16 & 0xffff;
    };
    pairs[i] =
        columns ? down(2 * member) | down(2 * member + 1) << 16 : matrix[group].words[member];
  }
}

void multiply_add(const unsigned (&a)[4], unsigned b0, unsigned b1, float (&c)[4]) {
  const Offer* lanes = meet_warp(0xffffffffU, {{a[0], a[1], a[2], a[3], b0, b1}});
  const unsigned lane = place.thread.x % kLanes;
  Warp& warp = block().warp();
  if (lane == 0) multiply(lanes, warp);  // Lanes go on in order.
  for (unsigned i = 0; i < 4; ++i) {
    c[i] += warp.product[(lane >> 2) + (i < 2 ? 0 : 8)][lane % 4 * 2 + (i & 1)];
  }
}

}  // namespace weft::emulator
