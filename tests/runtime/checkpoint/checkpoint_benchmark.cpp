// `checkpoint_benchmark FOLDER` compares the stall of a save with a memory copy, for a state the
// size of GPT-2 124M with AdamW: 1.5 GB in 444 tensors.
#include <chrono>
#include <cstring>

#include "layouts/messages.h"
#include "runtime/checkpoint/run_lock.h"
#include "runtime/checkpoint/writer.h"
#include "tests/runtime/checkpoint/known_state.h"

namespace weft::test {
namespace {

std::vector<SavedTensor> gpt2_state() {
  constexpr int64_t kEmbed = 768;
  std::vector<int64_t> sizes = {50257 * kEmbed, 1024 * kEmbed, kEmbed, kEmbed};
  for (int layer = 0; layer < 12; ++layer) {
    for (int64_t times : {3, 1, 4, 4}) sizes.push_back(times * kEmbed * kEmbed);
    for (int64_t times : {3, 1, 4, 1, 1, 1, 1, 1}) sizes.push_back(times * kEmbed);
  }
  std::vector<SavedTensor> tensors;
  for (int copy = 0; copy < 3; ++copy) {
    for (int64_t size : sizes)
      tensors.push_back({std::to_string(tensors.size()), DType::f32, {size}});
  }
  return tensors;
}

template <class Work>
double milliseconds(Work work) {
  const auto start = std::chrono::steady_clock::now();
  work();
  return std::chrono::duration<double, std::milli>(std::chrono::steady_clock::now() - start)
      .count();
}

void measure(const std::string& folder) {
  Cluster cluster;
  KnownState state(cluster, gpt2_state());
  const RunLock lock(cluster, folder, /*resume=*/false);
  CheckpointWriter writer(cluster, *state.device, folder, state.tensors, std::nullopt);
  writer.prepare();

  const StoredTensor& last = state.tensors.back();
  const std::vector<std::byte> from(last.offset + volume(last.box) * 4, std::byte{1});
  std::vector<std::byte> to(from.size());
  state.device->write_state(0, from);
  fmt::print("{} of state\n", format_bytes(std::ssize(from)));
  for (int step = 1; step <= 3; ++step) {
    const double copy = milliseconds([&] { std::memcpy(to.data(), from.data(), from.size()); });
    const double stall = milliseconds([&] { writer.save({step}); });
    const double rest = milliseconds([&] { writer.finish(); });
    if (to != from) fail("the copy is wrong");
    fmt::print(
        "memcpy {:.0f} ms, stall {:.0f} ms ({:.2f} times), then {:.0f} ms in the background\n",
        copy, stall, stall / copy, rest);
  }
}

}  // namespace
}  // namespace weft::test

int main(int argc, char** argv) {
  try {
    if (argc != 2) weft::refuse("usage: checkpoint_benchmark NEW_FOLDER");
    weft::test::measure(argv[1]);
  } catch (const std::exception& error) {
    std::puts(error.what());
    return 1;
  }
}
