// weft eval
#include "launch/commands/json_line.h"
#include "launch/commands/startup.h"
#include "runtime/job/weights.h"
#include "runtime/train/testing.h"

namespace weft {
namespace {

int run_eval(Cluster& cluster, const Invocation& invocation) {
  const Job job = job_from_weights(cluster, invocation);
  const Settings& settings = job.settings();
  DataRequest request = job.data_request();
  const std::unique_ptr<Device> device = open_and_show(cluster, settings, stderr);
  Engine engine(cluster, *device, compile_alone(cluster, *device, job, testing_graph));
  const Provenance provenance = load_weights(cluster, job, engine);

  request.needs_train = false;
  request.class_names = provenance.class_names;
  request.trained_on = provenance.fingerprint;
  if (!job.reads_text()) {
    const Sizes sizes = job.sizes();
    request.image = {sizes.count("rows"), sizes.count("cols"), sizes.count("channels")};
    request.classes = sizes.count("classes");
  }
  DataSource data(cluster, request);
  if (data.info().test_examples == 0) {
    refuse(
        "{} is too short: its last tenth, the test split, holds no example of {} tokens. Use a "
        "longer text, or a shorter --set context=N",
        request.path, request.context);
  }
  const TestResult result = run_test(engine, 0, data, settings.batch, settings.test_limit);
  if (cluster.rank() != 0) return 0;
  for (const std::string& note : data.info().notes) fmt::print(stderr, "note: {}\n", note);
  if (invocation.has("--json")) {
    print_json(
        {{"loss", result.loss}, {"accuracy", result.accuracy}, {"examples", result.examples}});
  } else {
    fmt::print("loss {:.6f}\naccuracy {:.4f}\nexamples {}\n", result.loss, result.accuracy,
               result.examples);
  }
  return 0;
}

}  // namespace

Command eval_command() {
  return {.name = "eval",
          .summary = "Gives a model's loss and accuracy on the test split",
          .examples =
              {"eval --from runs/lenet --data mnist",
               "eval --from gpt2/ --data book.txt --mesh all:4 --layout heads:all,ff:all --json"},
          .takes = OptionKind::machine,
          .also_takes = {"model", "data", "test-limit"},
          .arguments = {{"--from", "RUN", "A run's folder or a Hugging Face model folder", true},
                        {"--json", "", "Print one JSON object"}},
          .on_mesh = true,
          .run = run_eval};
}

}  // namespace weft
