// Run under mpirun: `checkpoint_ranks ACTION RUN SEED` saves or loads known tensors, cut at random
// with some replicas. The action `drift` saves with one replica changed, and `small` omits the
// large tensor.
#include <random>

#include "layouts/messages.h"
#include "runtime/checkpoint/checkpoint.h"
#include "runtime/checkpoint/run_lock.h"
#include "runtime/checkpoint/writer.h"
#include "tests/runtime/checkpoint/known_state.h"

namespace weft::test {
namespace {

// Each prime factor of the number of ranks splits a random dimension, or none. Seed 0 splits none.
void cut(StoredTensor& tensor, const Cluster& cluster, int seed, std::mt19937& random) {
  Box& box = tensor.box;
  for (int parts = 2, stride = 1; stride < cluster.size(); ++parts) {
    for (; cluster.size() / stride % parts == 0; stride *= parts) {
      const size_t d = seed == 0 ? box.size() : random() % (box.size() + 1);
      if (d == box.size()) {
        tensor.spread.replicas.push_back({parts, stride});
        continue;
      }
      tensor.spread.cuts.push_back({static_cast<int>(d), {parts, stride}});
      const int64_t block = ceil_div(box[d].size(), parts),
                    begin = box[d].begin + cluster.rank() / stride % parts * block;
      box[d] = intersect(box[d], {std::min(begin, box[d].end), begin + block});
    }
  }
}

void act(Cluster& cluster, const std::string& action, const std::string& run, int seed) {
  std::vector<SavedTensor> wholes = small_tensors();
  if (action != "small") wholes.push_back({"large", DType::f32, {3, 701, 300}});
  std::mt19937 random(seed);
  KnownState state(cluster, wholes,
                   [&](StoredTensor& tensor) { cut(tensor, cluster, seed, random); });
  const RunLock lock(cluster, run, /*resume=*/true);
  const auto found = use_newest_checkpoint(cluster, run, [&](const Checkpoint& checkpoint) {
    checkpoint.load(state.tensors, *state.device);
  });
  const int step = found ? static_cast<int>(found->state().step) : 0;
  if (found && !state.holds(step)) fail("wrong values");
  if (cluster.rank() == 0) fmt::print("loaded step {}\n", step);
  if (action == "load") return;

  CheckpointWriter writer(cluster, *state.device, run, state.tensors, step);
  state.fill(step + 1);
  if (action == "drift" && cluster.rank() == 1) state.poke(0, 0.5F);
  writer.save({step + 1, "settings", "data", {{"key", "value"}}});
  state.fill(99);  // Training goes on meanwhile.
  writer.poll();
  writer.finish();
}

}  // namespace
}  // namespace weft::test

int main(int, char** argv) try {
  weft::Cluster cluster;
  try {
    weft::test::act(cluster, argv[1], argv[2], std::stoi(argv[3]));
    return 0;
  } catch (const std::exception& error) {
    return cluster.report(error);
  }
} catch (const std::exception&) {
  return 1;
}
