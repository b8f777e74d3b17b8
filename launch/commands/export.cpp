// weft export
#include "runtime/job/export.h"

#include "launch/commands/startup.h"
#include "runtime/settings/option_table.h"

namespace weft {
namespace {

// "5GB", in powers of 1000 as in transformers.
int64_t parse_bytes(const std::string& text) {
  double unit = 1;
  for (const char* name : {"KB", "MB", "GB"}) {
    unit *= 1000;
    if (text.ends_with(name))
      return static_cast<int64_t>(
          unit * parse_real(text.substr(0, text.size() - 2), "--shard-size", 0, 1e6));
  }
  refuse("--shard-size is '{}', and must be like 500MB or 5GB", text);
}

int run_export(Cluster& cluster, const Invocation& invocation) {
  Exporting how{.folder = invocation.get("--to"),
                .adapter = invocation.has("--adapter"),
                .type = OptionValue{"--dtype", invocation.get("--dtype", "fp32")}.choice<DType>(
                    {"fp32", "bf16"})};
  if (invocation.has("--shard-size")) {
    if (how.adapter) refuse("an adapter is one file, so --shard-size does not go with --adapter");
    how.shard_bytes = parse_bytes(invocation.get("--shard-size"));
  }
  const Names files = export_weights(cluster, job_from_weights(cluster, invocation), how);
  if (cluster.rank() == 0) fmt::print("wrote {} in {}\n", join(files), invocation.get("--to"));
  return 0;
}

}  // namespace

Command export_command() {
  return {.name = "export",
          .summary = "Writes a model's weights as PyTorch and Hugging Face read them",
          .examples = {"export --from runs/book --to book-model",
                       "export --from runs/mine --to mine --dtype bf16 --shard-size 5GB",
                       "export --from runs/mine --to mine-adapter --adapter"},
          .also_takes = {"model", "task"},
          .arguments = {{"--from", "RUN",
                         "A run's folder, or a Hugging Face model's folder or name", true},
                        {"--to", "DIR", "Where to write model.safetensors", true},
                        {"--adapter", "",
                         "Write a run's LoRA adapters as a PEFT folder, and do not merge them"},
                        {"--dtype", "fp32|bf16", "Of the weights that it writes (default fp32)"},
                        {"--shard-size", "SIZE",
                         "Write files of at most this size, like 5GB (default: one file)"}},
          .run = run_export};
}

}  // namespace weft
