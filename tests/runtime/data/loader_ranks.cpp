// Run by loader_test.cpp under mpirun: loader_ranks DATA BATCH STEPS [RANK_THAT_LEAVES_EARLY].
// Each rank takes its block of every batch, and rank 0 prints the labels by step and each rank's
// count.
#include <algorithm>

#include "layouts/messages.h"
#include "tests/runtime/data/image_source.h"

int main(int argc, char** argv) try {
  using namespace weft;
  using namespace weft::test;
  Cluster cluster;
  try {
    DataSource source = image_source(cluster, argv[1]);
    const Batches batches{
        .batch = std::stoi(argv[2]), .shuffle = true, .seed = 5, .steps = std::stoi(argv[3])};
    const int64_t block = ceil_div(batches.batch, cluster.size());
    const Range mine =
        intersect({cluster.rank() * block, (cluster.rank() + 1) * block}, {0, batches.batch});
    std::vector<std::string> steps(batches.steps);
    std::string loaded;
    {
      Loader loader(source, batches, {mine});
      Loader beside(source, {.split = Split::test, .batch = 1, .steps = 1000}, {{0, 1}});
      const bool leaves = argc > 4 && cluster.rank() == std::stoi(argv[4]);
      for (int64_t step = 0; step < (leaves ? 1 : batches.steps); ++step) {
        const LoadedBatch batch = loader.next();
        for (int64_t row = mine.begin; row < mine.end; ++row) {
          steps[step] += row < batch.real_examples
                             ? fmt::format("{} ", labels_of(batch, {row, row + 1})[0])
                             : "- ";
        }
        beside.next();
      }
      loaded = std::to_string(loader.examples_loaded());
    }
    std::string text;
    for (const std::string& step : steps) text += join(cluster.all_gather(step), "") + "\n";
    text += "loaded " + join(cluster.all_gather(loaded), " ") + "\n";
    if (cluster.rank() == 0) fmt::print("{}", text);
    return 0;
  } catch (const std::exception& error) {
    return cluster.report(error);
  }
} catch (...) {
  return 1;
}
