#include "runtime/device/cuda/context.h"

#include <cstdio>
#include <utility>

#include "runtime/device/cuda/patience.h"

namespace weft::cuda {

Context::Context(int ordinal, int architecture, Peers& peers)
    : libraries(architecture), communicators(peers, ordinal), ordinal_(ordinal), peers_(peers) {}

void Context::select() const {
  if (given_up_) fail("the GPU cannot be used after an earlier error");
  check(cudaSetDevice(ordinal_), "selecting the GPU");
}

void Context::await(const Slot* slot) {
  try {
    while (slot == nullptr ? !running.empty()
                           : std::find(running.begin(), running.end(), slot) != running.end()) {
      await_oldest();
    }
  } catch (const std::exception&) {
    give_up();
    throw;
  }
}

void Context::await_oldest() {
  const Slot& slot = *running.front();
  if (!has_happened(slot.done)) {
    for (const Slot::Milestone& collective : slot.collectives) {
      if (has_happened(*collective.end)) continue;
      const Patience patience(peers_, collective.what, peers_.timeout());
      do {
        communicators.check_health(collective.what);
        patience.pause();
      } while (!has_happened(*collective.end));
    }
    const Patience patience(peers_, slot.collectives.empty() ? "" : "the end of a run on the GPU",
                            peers_.timeout());
    while (!has_happened(slot.done)) patience.pause();
  }
  running.pop_front();
}

void Context::come_to_rest() noexcept {
  if (given_up_ || running.empty()) return;
  // The other ranks may never join the collectives of a rank that has failed.
  const auto communicates = [](const Slot* slot) { return !slot->collectives.empty(); };
  if (std::uncaught_exceptions() > 0 && std::any_of(running.begin(), running.end(), communicates)) {
    return give_up();
  }
  try {
    select();
    await(nullptr);
  } catch (const std::exception& error) {
    std::fprintf(stderr, "warning: a run that nobody waited for failed: %s\n", error.what());
    give_up();
  }
}

void Context::give_up() noexcept {
  if (std::exchange(given_up_, true)) return;
  running.clear();
  for (Slot& slot : slots) slot.graph.reset();
  try {
    wedged_ = !communicators.abort();
  } catch (const std::exception&) {
    wedged_ = true;
  }
}

}  // namespace weft::cuda
