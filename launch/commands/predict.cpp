// weft predict
#include <algorithm>
#include <cmath>

#include "launch/commands/classify_given.h"
#include "launch/commands/json_line.h"
#include "launch/commands/startup.h"
#include "runtime/job/data.h"
#include "runtime/job/weights.h"
#include "runtime/train/testing.h"

namespace weft {
namespace {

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

int predict_examples(Cluster& cluster, Job job) {
  take_picture_size(cluster, job);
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
  if (job.options().has("caffe") && !job.model().predict)
    refuse("the net has no SoftmaxWithLoss layer, and so predicts no classes");
  if (invocation.has("--text-pair") && !invocation.has("--text"))
    refuse("--text-pair needs --text");
  if (invocation.has("IMAGE") && invocation.has("--text"))
    refuse("predict does not expect '{}' beside --text. Put a text in quotes",
           invocation.get("IMAGE"));
  // A settings file or the model may name data as well, and then the pictures or texts are meant.
  if (invocation.has("IMAGE") || invocation.has("--text")) {
    (invocation.has("IMAGE") ? predict_pictures : predict_texts)(cluster, invocation, job);
    return 0;
  }
  if (job.settings().data.empty() && job.classifies_texts())
    refuse("predict needs --text TEXT, or --data");
  if (job.settings().data.empty() && classifies_pictures(job))
    refuse("predict needs IMAGE, one or more pictures, or --data");
  return predict_examples(cluster, job);
}

}  // namespace

Command predict_command() {
  return {
      .name = "predict",
      .summary =
          "Classifies pictures or texts, or prints a task's predictions for each test example of "
          "--data",
      .examples = {"predict --from runs/lenet seven.png",
                   "predict --from runs/lenet photos/*.jpg --json",
                   "predict --from runs/reviews --text 'A fine loom.'",
                   "predict --from runs/lenet --data mnist"},
      .takes = OptionKind::machine,
      .also_takes = {"model", "task", "data", "fields", "pack", "document-masks", "token-type",
                     "test-limit"},
      .arguments = {{"--from", "RUN", "A run's folder", true},
                    {"IMAGE", "FILE", "PNG, JPEG, BMP or WebP pictures of any size", false, true},
                    {"--text", "TEXT", "A text to classify; repeats"},
                    {"--text-pair", "TEXT", "For a model of pairs, the second text of each"},
                    {"--json", "", "Print one JSON object for each picture or text"}},
      .on_mesh = true,
      .run = run_predict};
}

}  // namespace weft
