#include "runtime/job/weights.h"

#include <algorithm>
#include <cstdio>
#include <nlohmann/json.hpp>

#include "runtime/job/graphs.h"
#include "runtime/job/hugging_face.h"
#include "runtime/job/provenance.h"
#include "runtime/job/special_tokens.h"
#include "runtime/weights/load.h"
#include "runtime/weights/write.h"

namespace weft {
namespace {

namespace fs = std::filesystem;

std::optional<RunState> with_init(Cluster& cluster, const Job& job,
                                  const std::function<void(WeightSource&)>& use) {
  const std::optional<HuggingFaceForm>& form = job.model().hugging_face;
  WeightNames naming;
  if (form) naming = {form->prefix, form->ties};
  if (const Sizes sizes = job.sizes(); sizes.values().contains("tied") && sizes.real("tied") == 0)
    naming.ties.clear();
  return with_weights(cluster, job.settings().init, naming, use);
}

// Without the optimizer's state and a generating model's cache, which no file has.
std::vector<Variable> weights_of(const Job& job) {
  const auto graph = model_graph(job);
  std::vector<Variable> variables;
  for (const Graph::Stored& stored : graph->stored()) variables.push_back(stored.variable);
  return variables;
}

}  // namespace

DataInfo load_weights(Cluster& cluster, const Job& job, Engine& engine, bool may_renew_head) {
  std::vector<Variable> variables = weights_of(job);
  Names heads;
  if (may_renew_head) {
    heads = job.model().head;
    if (const std::optional<std::string> last = last_layer_of(variables)) heads.push_back(*last);
  }
  // A task's own layers are not in the program that generates text.
  std::set<std::string> in_programs;
  for (const StoredTensor& tensor : engine.programs().stored_tensors())
    in_programs.insert(tensor.name);
  std::erase_if(variables, [&](const Variable& v) { return !in_programs.contains(v.name); });
  Names notes;
  const std::optional<RunState> run = with_init(cluster, job, [&](WeightSource& source) {
    notes = load_variables(source, variables, heads, engine);
  });
  if (!notes.empty() && cluster.rank() == 0)
    fmt::print(stderr, "note: {}\n", join(notes, "\nnote: "));
  return run ? provenance_of(*run) : DataInfo{};
}

Names export_weights(Cluster& cluster, const Job& job, const fs::path& folder) {
  Names names = {"model.safetensors"};
  const std::vector<Variable> variables = weights_of(job);
  with_init(cluster, job, [&](WeightSource& source) {
    if (cluster.rank() != 0) return;
    std::error_code error;
    if (fs::create_directories(folder, error); error) {
      refuse("cannot make the folder {}: {}", folder.string(), error.message());
    }
    write_weights(folder / names[0], variables, [&](const Variable& variable) {
      return source.read(variable, whole_box(variable.shape));
    });
  });
  if (cluster.rank() != 0) return {};
  // A key left at 0 for the model to work out has the size of the dimension of that name.
  std::map<std::string, double> values = job.sizes().values();
  for (const Variable& variable : variables) {
    for (const Dim& dim : variable.shape) {
      const auto key = values.find(dim.name);
      if (key != values.end() && key->second == 0) key->second = static_cast<double>(dim.size);
    }
  }
  const Sizes sizes(values);
  const std::optional<HuggingFaceForm>& form = job.model().hugging_face;
  if (form && std::ranges::all_of(form->extensions,
                                  [&](const std::string& key) { return sizes.real(key) == 0; })) {
    write_config(folder / "config.json", *form, sizes, special_token_fields(job));
    names.emplace_back("config.json");
  }
  for (std::string& name : copy_tokenizer(job, folder)) names.push_back(std::move(name));
  return names;
}

}  // namespace weft
