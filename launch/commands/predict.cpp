// weft predict
#include <algorithm>
#include <cmath>

#include "launch/commands/json_line.h"
#include "launch/commands/startup.h"
#include "runtime/data/pictures/drawing.h"
#include "runtime/files/files.h"
#include "runtime/job/data.h"
#include "runtime/job/weights.h"
#include "runtime/ops/ops.h"
#include "runtime/train/testing.h"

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

bool classifies_pictures(const Job& job) {
  const Fields fields = job.fields();
  return job.model().predict && job.sizes().values().contains("classes") && !fields.empty() &&
         fields[0].name == "images" && fields[0].shape.names() == Names{"rows", "cols", "channels"};
}

std::unique_ptr<Graph> probabilities_graph(const Job& job, const Target& target) {
  auto graph = new_graph(job, target, false);
  const Scope scope(*graph);
  const Shape batch = {{"batch", job.settings().batch}};
  const Tensor images = input(scope, "images", batch + job.fields()[0].shape);
  const Tensor logits =
      predict_checked(scope, job.model(), images, job.sizes(), batch, job.sizes().count("classes"))
          .logits;
  graph->add_output("probabilities", softmax(cast(logits, DType::f32), logits.shape()[1]));
  return graph;
}

int predict_pictures(Cluster& cluster, const Invocation& invocation, Job job) {
  const Names& files = invocation.arguments.at("IMAGE");
  if (!classifies_pictures(job)) {
    refuse(
        "{} learned the task {}, and classifies no pictures. Use --data, or for text the command "
        "generate",
        job.model().name, job.task().name);
  }
  // The graph takes a whole batch at once, so a run's micro-batches become the batch.
  const int64_t batch =
      std::min(ceil_div(job.settings().batch, job.settings().micro_batches), std::ssize(files));
  job.set("micro-batches", "1");
  job.set("batch", std::to_string(batch));
  cluster.require_same("numbers of pictures", std::to_string(files.size()));
  const std::unique_ptr<Device> device = open_and_show(cluster, job.settings(), stderr);
  Engine engine(cluster, *device, compile_alone(cluster, *device, job, probabilities_graph));
  DataInfo training = load_weights(cluster, job, engine);
  // Weights that do not say otherwise are taken to be from MNIST.
  training.saved.insert(
      {{"dark_background", "true"}, {"figure_share", fmt::format("{}", 20.0 / 28)}});
  const bool dark_background = training.saved["dark_background"] == "true";
  const double figure_share =
      parse_real(training.saved["figure_share"], "the checkpoint's figure_share", 0, 1);

  const Sizes sizes = job.sizes();
  const Shape image = job.fields()[0].shape;
  const ImageShape shape{image[0].size, image[1].size, image[2].size};
  const int64_t classes = sizes.count("classes");
  for (int64_t first = 0; first < std::ssize(files); first += batch) {
    const int64_t count = std::min(batch, std::ssize(files) - first);
    // Rank 0 reads the pictures, since other hosts may not have them.
    std::string images;
    cluster.together([&] {
      for (int64_t i = 0; i < count && cluster.rank() == 0; ++i) {
        const std::vector<float> pixels =
            load_picture(files[first + i], shape, dark_background, figure_share);
        if (std::ranges::max(pixels) == 0)
          fmt::print(stderr, "note: {} is blank\n", files[first + i]);
        images += bytes_of(pixels);
      }
    });
    images = cluster.broadcast(std::move(images));
    images.resize(images.size() / count * batch);
    const Results results = engine.run(0, 0, [&](const Feed& feed, std::byte* out) {
      if (asks_for_step(feed)) return write_scalar(int32_t{0}, out);
      copy_box(images.data(), whole_box(feed.shape), feed.box, out);
    });
    for (int64_t i = 0; i < count && cluster.rank() == 0; ++i) {
      print_prediction(files[first + i], results["probabilities"].subspan(i * classes, classes),
                       training.class_names, invocation.has("--json"));
    }
  }
  return 0;
}

// Lists within lists, one level for each of `sizes`.
Json nested(std::span<const float> values, std::span<const int64_t> sizes) {
  if (sizes.empty()) {
    const bool whole = values[0] == std::floor(values[0]) && std::abs(values[0]) <= 0x1p24F;
    return whole ? Json(static_cast<int64_t>(values[0])) : Json(values[0]);
  }
  Json list = Json::array();
  const size_t each = values.size() / sizes[0];
  for (int64_t i = 0; i < sizes[0]; ++i)
    list.push_back(nested(values.subspan(i * each, each), sizes.subspan(1)));
  return list;
}

int predict_examples(Cluster& cluster, const Job& job) {
  const std::unique_ptr<Device> device = open_and_show(cluster, job.settings(), stderr);
  Engine engine(cluster, *device, compile_alone(cluster, *device, job, predicting_graph));
  Names unread;
  for (const Field& field : job.fields()) {
    if (std::ranges::count(engine.programs()[0].feeds, field.name, &Feed::name) == 0)
      unread.push_back(field.name);
  }
  DataSource data = open_for_predicting(cluster, job, load_weights(cluster, job, engine), unread);
  if (cluster.rank() == 0) {
    for (const std::string& note : data.info().notes) fmt::print(stderr, "note: {}\n", note);
  }
  int64_t number = 0;
  for_each_test_batch(engine, 0, data, job.settings(), [&](const Results&, const Predictions& all) {
    const Predicted& first = all.begin()->second;
    const int64_t count = std::ssize(first.values) / first.shape.elements();
    for (int64_t i = 0; i < count && cluster.rank() == 0; ++i) {
      Json line = {{"example", number++}};
      for (const auto& [name, predicted] : all) {
        const int64_t each = predicted.shape.elements();
        line[name] =
            nested(std::span(predicted.values).subspan(i * each, each), predicted.shape.sizes());
      }
      print_json(line);
    }
  });
  return 0;
}

int run_predict(Cluster& cluster, const Invocation& invocation) {
  const Job job = job_from_weights(cluster, invocation);
  // A settings file or the model may name data as well, and then the pictures are meant.
  if (invocation.has("IMAGE")) return predict_pictures(cluster, invocation, job);
  if (job.settings().data.empty() && classifies_pictures(job))
    refuse("predict needs IMAGE, one or more pictures, or --data");
  return predict_examples(cluster, job);
}

}  // namespace

Command predict_command() {
  return {
      .name = "predict",
      .summary =
          "Classifies pictures, or prints a task's predictions for each test example of --data",
      .examples = {"predict --from runs/lenet seven.png",
                   "predict --from runs/lenet photos/*.jpg --json",
                   "predict --from runs/lenet --data mnist"},
      .takes = OptionKind::machine,
      .also_takes = {"model", "task", "data", "fields", "pack", "document-masks", "token-type",
                     "test-limit"},
      .arguments = {{"--from", "RUN", "A run's folder", true},
                    {"IMAGE", "FILE", "PNG, JPEG, BMP or WebP pictures of any size", false, true},
                    {"--json", "", "Print one JSON object for each picture"}},
      .on_mesh = true,
      .run = run_predict};
}

}  // namespace weft
