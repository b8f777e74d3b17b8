#include "runtime/plan/strategies.h"

#include <algorithm>

#include "runtime/job/graphs.h"
#include "runtime/optimizers/update.h"
#include "runtime/plan/candidates.h"

namespace weft {
namespace {

// What one more rule on an axis makes of it, given the names that the axis has so far.
std::string name_rule(const Rule& rule, const Names& earlier) {
  const auto has = [&](const char* name) { return std::ranges::count(earlier, name) > 0; };
  const std::string& dim = rule.dimension;
  if (dim == "batch") return "data parallel";
  if (is_within(rule.scope, kOptimizerScope)) return "ZeRO-1";
  if (dim == "experts") return "expert parallel";
  if (dim == "rows" || dim == "cols") return "spatial parallel";
  if (dim.ends_with("position"))
    return has("tensor parallel") ? "sequence parallel" : "context parallel";
  // Activations keep the earlier rule's split, so weights are gathered for them.
  return has("data parallel") || has("context parallel") ? "FSDP" : "tensor parallel";
}

}  // namespace

void spell_out_strategy(Job& job, int ranks) {
  const std::string name = job.settings().layout;
  const std::optional<Strategy> strategy = parse_strategy(name);
  if (!strategy) return;
  Names data = job.target(ranks, 0, kernels::Backend::cpu).rules.mesh().axes().names();
  Names model;
  if (strategy->model != Strategy::ModelAxis::whole) {
    model = {data.back()};
    data.pop_back();
  }
  if (data.empty() && (strategy->state || strategy->experts)) {
    refuse("the layout '{}' needs a mesh with two axes, such as --mesh data:2,model:8", name);
  }
  const Candidates candidates(*model_graph(job));
  const std::optional<std::string> rules = candidates.layout_for(*strategy, data, model);
  if (!rules) {
    refuse("the model '{}' has nothing that the layout '{}' could split", job.model().name, name);
  }
  job.set("layout", *rules);
}

std::string name_strategy(const Rules& rules) {
  const Mesh& mesh = rules.mesh();
  if (mesh.size() == 1) return "one device";
  Names axes;
  for (int axis = 0; axis < mesh.axes().rank(); ++axis) {
    if (mesh.parts(axis) == 1) continue;
    Names names;
    for (const Rule& rule : rules.list()) {
      if (rule.axis != axis) continue;
      const std::string name = name_rule(rule, names);
      if (std::ranges::count(names, name) == 0) names.push_back(name);
    }
    if (std::ranges::count(names, "FSDP") + std::ranges::count(names, "ZeRO-1") > 0)
      std::erase(names, "data parallel");
    axes.push_back(fmt::format("{} over {}:{}", names.empty() ? "replicated" : join(names, " and "),
                               mesh.axes()[axis].name, mesh.parts(axis)));
  }
  return join(axes);
}

}  // namespace weft
