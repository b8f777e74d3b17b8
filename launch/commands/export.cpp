// weft export
#include "launch/commands/startup.h"
#include "runtime/job/weights.h"

namespace weft {
namespace {

int run_export(Cluster& cluster, const Invocation& invocation) {
  const Job job = job_from_weights(cluster, invocation);
  const Names files = export_weights(cluster, job, invocation.get("--to"));
  if (cluster.rank() == 0) fmt::print("wrote {} in {}\n", join(files), invocation.get("--to"));
  return 0;
}

}  // namespace

Command export_command() {
  return {.name = "export",
          .summary = "Writes a model's weights as PyTorch and Hugging Face read them",
          .examples = {"export --from runs/book --to book-model"},
          .also_takes = {"model", "task"},
          .arguments = {{"--from", "RUN", "A run's folder or a Hugging Face model folder", true},
                        {"--to", "DIR", "Where to write model.safetensors", true}},
          .run = run_export};
}

}  // namespace weft
