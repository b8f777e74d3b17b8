// weft eval
#include "launch/commands/json_line.h"
#include "launch/commands/startup.h"
#include "runtime/job/data.h"
#include "runtime/job/weights.h"
#include "runtime/train/testing.h"

namespace weft {
namespace {

int run_eval(Cluster& cluster, const Invocation& invocation) {
  Job job = job_from_weights(cluster, invocation);
  const std::unique_ptr<Device> device = open_and_show(cluster, job.settings(), stderr);
  DataSource data = open_for_testing(cluster, job);
  Engine engine(cluster, *device, compile_alone(cluster, *device, job, testing_graph));
  load_weights(cluster, job, engine);
  if (cluster.rank() == 0) {
    for (const std::string& note : data.info().notes) fmt::print(stderr, "note: {}\n", note);
  }
  const TestResult result = run_test(engine, 0, data, job.settings());
  if (result.examples == 0) refuse("there is nothing to evaluate");
  if (cluster.rank() != 0) return 0;
  if (invocation.has("--json")) {
    Json json = {{"loss", result.loss}};
    for (const auto& [name, value] : result.metrics) json[name] = value;
    json["examples"] = result.examples;
    if (job.settings().skip_bad_examples) json["skipped_examples"] = result.skipped.size();
    print_json(json);
    return 0;
  }
  fmt::print("loss {:.6f}\n", result.loss);
  for (const auto& [name, value] : result.metrics)
    fmt::print("{} {:.{}f}\n", name, value, name == "accuracy" ? 4 : 6);
  fmt::print("examples {}\n", result.examples);
  if (job.settings().skip_bad_examples) fmt::print("skipped_examples {}\n", result.skipped.size());
  return 0;
}

}  // namespace

Command eval_command() {
  return {.name = "eval",
          .summary = "Gives a model's loss and metrics on the test split",
          .examples =
              {"eval --from runs/lenet --data mnist",
               "eval --from gpt2/ --data book.txt --mesh all:4 --layout heads:all,ff:all --json"},
          .takes = OptionKind::machine,
          .also_takes = {"model", "task", "data", "fields", "pack", "document-masks", "token-type",
                         "test-limit", "check-numerics", "skip-bad-examples"},
          .arguments = {{"--from", "RUN",
                         "A run's folder, or a Hugging Face model's folder or name", true},
                        {"--json", "", "Print one JSON object"}},
          .on_mesh = true,
          .run = run_eval};
}

}  // namespace weft
