#include "launch/commands/classify_given.h"

#include <algorithm>

#include "launch/commands/json_line.h"
#include "launch/commands/startup.h"
#include "runtime/data/images/image_table.h"
#include "runtime/data/pictures/drawing.h"
#include "runtime/files/files.h"
#include "runtime/job/data.h"
#include "runtime/job/weights.h"
#include "runtime/ops/ops.h"

namespace weft {
namespace {

// `line` says in JSON what was classified, and `shown` does so in plain text.
void print_prediction(Json line, const std::string& shown, std::span<const float> probabilities,
                      const Names& class_names, bool as_json) {
  const int64_t best =
      std::max_element(probabilities.begin(), probabilities.end()) - probabilities.begin();
  const bool named = best < std::ssize(class_names);
  if (as_json) {
    line["class"] = named ? Json(class_names[best]) : Json(best);
    line["probability"] = probabilities[best];
    line["label"] = best;
    print_json(line);
  } else {
    fmt::print("{}\t{}\t{:.4f}\n", shown, named ? class_names[best] : std::to_string(best),
               probabilities[best]);
  }
}

std::unique_ptr<Graph> probabilities_graph(const Job& job, const Target& target) {
  auto graph = new_graph(job, target, false);
  const Scope scope(*graph);
  const Shape batch = {{"batch", job.settings().batch}};
  const Fields fields = job.fields();
  const auto given = [&](const std::string& name) {
    const Field& field = *std::ranges::find(fields, name, &Field::name);
    return input(scope, name, batch + field.shape, field.type);
  };
  const Model& model = job.model();
  const Prediction prediction =
      classifies_pictures(job)
          ? model.predict(scope, given("images"), job.sizes())
          : model.classify_text(scope, {given("tokens"), given("lengths"), given("segments")},
                                job.sizes());
  const Tensor logits = checked(prediction, model, batch, job.sizes().count("classes")).logits;
  graph->add_output("probabilities", softmax(cast(logits, DType::f32), logits.shape()[1]));
  return graph;
}

// The graph takes a whole batch at once, so a run's micro-batches become the batch.
int64_t choose_batch(Job& job, int64_t examples) {
  const int64_t batch =
      std::min(ceil_div(job.settings().batch, job.settings().micro_batches), examples);
  job.set("micro-batches", "1");
  job.set("batch", std::to_string(batch));
  return batch;
}

void predict_at_one_size(Cluster& cluster, Device& device, Job job, const Names& files,
                         bool as_json) {
  const int64_t batch = choose_batch(job, std::ssize(files));
  Engine engine(cluster, device, compile_alone(cluster, device, job, probabilities_graph));
  DataInfo training = load_weights(cluster, job, engine);
  // Bare weights are taken to be from MNIST.
  training.saved.insert({{"dark_background", job.model().hugging_face ? "false" : "true"},
                         {"figure_share", fmt::format("{}", 20.0 / 28)}});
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
        const std::vector<float> pixels = load_picture(files[first + i], shape, dark_background,
                                                       figure_share, Fitting::of(sizes));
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
      print_prediction({{"file", files[first + i]}}, files[first + i],
                       results["probabilities"].subspan(i * classes, classes), training.class_names,
                       as_json);
    }
  }
}

// "ROWS COLS", as rank 0 finds them.
std::string size_of_picture(Cluster& cluster, const std::string& file) {
  std::string size;
  cluster.together([&] {
    if (cluster.rank() != 0) return;
    const ImageShape shape = decode_picture(read_whole_file(file, kMaxPictureBytes), file).shape;
    check_shape(shape, file);
    size = fmt::format("{} {}", shape.rows, shape.cols);
  });
  return cluster.broadcast(std::move(size));
}

std::vector<Tokenizer::Row> rows_of_texts(const Cluster& cluster, const Job& job,
                                          const Names& texts, const Names& seconds) {
  const RecordEncoder encoder = encoder_for(job, RecordKind::labelled);
  const int64_t context = job.sizes().count("context");
  std::vector<Tokenizer::Row> rows;
  for (size_t i = 0; i < texts.size(); ++i) {
    const auto [first, second] =
        TwoTexts::of(encoder.encode({.prompt = texts[i],
                                     .text = seconds.empty() ? "" : seconds[i],
                                     .has_text = !seconds.empty()}));
    rows.push_back(encoder.frame(first, second, context));
    const int64_t whole = std::ssize(encoder.frame(first, second, INT64_MAX).ids);
    if (whole > context && cluster.rank() == 0)
      fmt::print(stderr, "note: text {} has {} tokens, and is cut to {}\n", i + 1, whole, context);
  }
  return rows;
}

}  // namespace

bool classifies_pictures(const Job& job) {
  const Fields fields = job.fields();
  return job.model().predict && job.sizes().values().contains("classes") && !fields.empty() &&
         fields[0].name == "images" && fields[0].shape.names() == Names{"rows", "cols", "channels"};
}

void predict_pictures(Cluster& cluster, const Invocation& invocation, Job job) {
  const Names& files = invocation.arguments.at("IMAGE");
  if (!classifies_pictures(job)) {
    refuse(
        "{} learned the task {}, and classifies no pictures. Use --data, or for text --text or the "
        "command generate",
        job.model().name, job.task().name);
  }
  cluster.require_same("numbers of pictures", std::to_string(files.size()));
  const std::unique_ptr<Device> device = open_and_show(cluster, job.settings(), stderr);
  const bool as_json = invocation.has("--json");
  if (!job.takes_any_picture_size())
    return predict_at_one_size(cluster, *device, job, files, as_json);
  // A folder that names no size takes each picture as it is. Neighbours of one size share a
  // program.
  Names sizes;
  for (const std::string& file : files) sizes.push_back(size_of_picture(cluster, file));
  for (int64_t first = 0, end = 0; first < std::ssize(files); first = end) {
    while (end < std::ssize(files) && sizes[end] == sizes[first]) ++end;
    job.set_size("rows", std::stod(sizes[first]));
    job.set_size("cols", std::stod(sizes[first].substr(sizes[first].find(' '))));
    predict_at_one_size(cluster, *device, job, {files.begin() + first, files.begin() + end},
                        as_json);
  }
}

void predict_texts(Cluster& cluster, const Invocation& invocation, Job job) {
  const Names& texts = invocation.arguments.at("--text");
  const Names seconds =
      invocation.has("--text-pair") ? invocation.arguments.at("--text-pair") : Names();
  if (!job.classifies_texts()) {
    refuse("{} learned the task {}, and classifies no texts. Train a BERT with --task classify",
           job.model().name, job.task().name);
  }
  if (!seconds.empty() && seconds.size() != texts.size())
    refuse("give one --text-pair for each --text, and not {} for {}", seconds.size(), texts.size());
  cluster.require_same("texts", join(texts) + join(seconds));
  std::vector<Tokenizer::Row> rows;
  cluster.together([&] { rows = rows_of_texts(cluster, job, texts, seconds); });
  int64_t longest = 1;
  for (const Tokenizer::Row& row : rows) longest = std::max(longest, std::ssize(row.ids));
  job.take_rows_from({.longest = {{"tokens", longest}, {"segments", longest}}});
  const int64_t batch = choose_batch(job, std::ssize(texts));
  const std::unique_ptr<Device> device = open_and_show(cluster, job.settings(), stderr);
  Engine engine(cluster, *device, compile_alone(cluster, *device, job, probabilities_graph));
  const Names class_names = load_weights(cluster, job, engine).class_names;

  const int64_t classes = job.sizes().count("classes");
  for (int64_t first = 0; first < std::ssize(texts); first += batch) {
    const int64_t count = std::min(batch, std::ssize(texts) - first);
    const Results results = engine.run(0, 0, [&](const Feed& feed, std::byte* out) {
      if (asks_for_step(feed)) return write_scalar(int32_t{0}, out);
      std::vector<int32_t> values(feed.shape.elements());
      for (int64_t i = 0; i < count; ++i) {
        const Tokenizer::Row& row = rows[first + i];
        const std::vector<int32_t> length = {static_cast<int32_t>(row.ids.size())};
        std::ranges::copy(feed.name == "tokens"     ? row.ids
                          : feed.name == "segments" ? row.segments
                                                    : length,
                          &values[i * values.size() / batch]);
      }
      copy_box(values.data(), whole_box(feed.shape), feed.box, out);
    });
    for (int64_t i = first; i < first + count && cluster.rank() == 0; ++i) {
      Json line = {{"text", texts[i]}};
      if (!seconds.empty()) line["text_pair"] = seconds[i];
      std::string shown = texts[i] + (seconds.empty() ? "" : " | " + seconds[i]);
      std::ranges::replace_if(
          shown, [](unsigned char c) { return c < ' '; }, ' ');
      print_prediction(line, shown,
                       results["probabilities"].subspan((i - first) * classes, classes),
                       class_names, invocation.has("--json"));
    }
  }
}

}  // namespace weft
