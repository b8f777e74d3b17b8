#include "runtime/job/weights.h"

#include <algorithm>
#include <cstdio>
#include <set>

#include "runtime/job/graphs.h"
#include "runtime/job/provenance.h"
#include "runtime/weights/load.h"

namespace weft {
namespace {

// New adapters keep their first values, and those of a run are trained further.
void choose_adapters(const Job& job, const Adapters& found, std::vector<Variable>& variables) {
  const Adapters wanted = adapters_of(job.settings());
  if (wanted.rank == 0) return;
  if (found.rank == 0) {
    std::erase_if(variables, [](const Variable& variable) { return is_adapter(variable.name); });
  } else if (found.rank != wanted.rank || found.alpha != wanted.alpha) {
    refuse(
        "{} has adapters of --lora {} --lora-alpha {}. Give those to train them further, or export "
        "it and start from the export",
        job.settings().init, found.rank, found.alpha);
  }
}

}  // namespace

std::vector<Variable> weights_of(const Job& job) {
  const auto graph = model_graph(job);
  std::vector<Variable> variables;
  for (const Graph::Stored& stored : graph->stored()) variables.push_back(stored.variable);
  return variables;
}

WeightNames naming_for(const Job& job) {
  const std::optional<HuggingFaceForm>& form = job.model().hugging_face;
  WeightNames naming;
  if (form) naming = {.prefix = form->prefix, .ties = form->ties, .unstacked = form->unstacked};
  if (const Sizes sizes = job.sizes(); sizes.values().contains("tied") && sizes.real("tied") == 0)
    naming.ties.clear();
  naming.merges_adapters = job.settings().lora == 0;
  return naming;
}

DataInfo load_weights(Cluster& cluster, const Job& job, Engine& engine, bool may_renew_head) {
  std::vector<Variable> variables = weights_of(job);
  Names heads;
  // Otherwise the head is looked at only to say what is wrong with it.
  if (may_renew_head || (job.model().hugging_face && job.is_builtin_task(classify_task().name))) {
    heads = job.model().head;
    if (const std::optional<std::string> last = last_layer_of(variables)) heads.push_back(*last);
  }
  // A task's own layers are not in the program that generates text.
  std::set<std::string> in_programs;
  for (const StoredTensor& tensor : engine.programs().stored_tensors())
    in_programs.insert(tensor.name);
  std::erase_if(variables, [&](const Variable& v) { return !in_programs.contains(v.name); });

  Names notes;
  const std::optional<RunState> run =
      with_weights(cluster, job.settings().init, naming_for(job), [&](WeightSource& source) {
        choose_adapters(job, source.adapters(), variables);
        notes = load_variables(source, variables, heads, engine);
        if (notes.empty() || (may_renew_head && job.settings().lora == 0)) return;
        refuse("{} has no head for this task and these classes. {}", job.settings().init,
               may_renew_head ? "--lora would leave a new one random, so train that first, with "
                                "--freeze for the rest, and give that run to --init"
                              : "Train one, with train --init");
      });
  if (!notes.empty() && cluster.rank() == 0)
    fmt::print(stderr, "note: {}\n", join(notes, "\nnote: "));
  return run ? provenance_of(*run) : find_provenance(job.settings());
}

std::optional<BaseWeights> base_for(const Job& job, const CheckpointNotes& earlier,
                                    const std::string& run) {
  if (job.settings().lora == 0 || run.empty()) return std::nullopt;
  return holds_checkpoints(run) ? find_base(earlier, run) : describe_base(run);
}

}  // namespace weft
