// weft predict
#include <algorithm>

#include "launch/commands/json_line.h"
#include "launch/commands/startup.h"
#include "runtime/data/images/picture.h"
#include "runtime/files/files.h"
#include "runtime/job/weights.h"

namespace weft {
namespace {

void print_prediction(const std::string& file, std::span<const float> probabilities,
                      const Names& class_names, bool as_json) {
  const int64_t best =
      std::max_element(probabilities.begin(), probabilities.end()) - probabilities.begin();
  const bool named = best < std::ssize(class_names);
  if (as_json) {
    print_json({{"file", file},
                {"class", named ? Json(class_names[best]) : Json(best)},
                {"probability", probabilities[best]},
                {"label", best}});
  } else {
    fmt::print("{}\t{}\t{:.4f}\n", file, named ? class_names[best] : std::to_string(best),
               probabilities[best]);
  }
}

int run_predict(Cluster& cluster, const Invocation& invocation) {
  const Names& files = invocation.arguments.at("IMAGE");
  Job job = job_from_weights(cluster, invocation);
  if (job.reads_text())
    refuse("{} reads text, not pictures; see the command generate", job.model().name);
  // The graph takes a whole batch at once, so a run's micro-batches become the batch.
  const int64_t batch =
      std::min(ceil_div(job.settings().batch, job.settings().micro_batches), std::ssize(files));
  job.set("micro-batches", "1");
  job.set("batch", std::to_string(batch));
  cluster.require_same("numbers of pictures", std::to_string(files.size()));
  const std::unique_ptr<Device> device = open_and_show(cluster, job.settings(), stderr);
  Engine engine(cluster, *device, compile_alone(cluster, *device, job, predicting_graph));
  const Provenance training = load_weights(cluster, job, engine);

  const Sizes sizes = job.sizes();
  const ImageShape shape{sizes.count("rows"), sizes.count("cols"), sizes.count("channels")};
  const int64_t classes = sizes.count("classes");
  for (int64_t first = 0; first < std::ssize(files); first += batch) {
    const int64_t count = std::min(batch, std::ssize(files) - first);
    // Rank 0 reads the pictures, since other hosts may not have them.
    std::string images;
    cluster.together([&] {
      for (int64_t i = 0; i < count && cluster.rank() == 0; ++i) {
        const std::vector<float> pixels =
            load_picture(files[first + i], shape, training.dark_background, training.figure_share);
        if (std::ranges::max(pixels) == 0)
          fmt::print(stderr, "note: {} is blank\n", files[first + i]);
        images += bytes_of(pixels);
      }
    });
    images = cluster.broadcast(std::move(images));
    images.resize(images.size() / count * batch);
    const Results results = engine.run(0, 0, [&](const Feed& feed, std::byte* out) {
      copy_box(images.data(), whole_box(feed.shape), feed.box, out);
    });
    for (int64_t i = 0; i < count && cluster.rank() == 0; ++i) {
      print_prediction(files[first + i], results["probabilities"].subspan(i * classes, classes),
                       training.class_names, invocation.has("--json"));
    }
  }
  return 0;
}

}  // namespace

Command predict_command() {
  return {.name = "predict",
          .summary = "Classifies pictures, and prints file, class and probability for each",
          .examples = {"predict --from runs/lenet seven.png",
                       "predict --from runs/lenet photos/*.jpg --json"},
          .takes = OptionKind::machine,
          .also_takes = {"model"},
          .arguments = {{"--from", "RUN", "A run's folder", true},
                        {"IMAGE", "FILE", "PNG or JPEG pictures of any size", true, true},
                        {"--json", "", "Print one JSON object for each picture"}},
          .on_mesh = true,
          .run = run_predict};
}

}  // namespace weft
