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
  if (dim == "rows" || dim == "cols" || dim == "depth") return "spatial parallel";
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
  Roles roles{.data = job.target(ranks, 0, kernels::Backend::cpu).rules.mesh().axes().names()};
  const bool splits_model = strategy->model != Strategy::ModelAxis::whole;
  const int needed =
      int{strategy->pipeline} + int{strategy->state || strategy->experts} + int{splits_model};
  if (std::ssize(roles.data) < needed) {
    refuse("the layout '{}' needs a mesh with {} axes, such as --mesh {}", name,
           needed == 2 ? "two" : "three",
           needed == 3           ? "pipe:2,data:2,model:4"
           : !strategy->pipeline ? "data:2,model:8"
           : splits_model        ? "pipe:2,model:8"
                                 : "pipe:2,data:8");
  }
  if (splits_model) {
    roles.model = {roles.data.back()};
    roles.data.pop_back();
  }
  if (strategy->pipeline) {
    roles.pipe = {roles.data.front()};
    roles.data.erase(roles.data.begin());
  }
  roles.state = roles.data;
  const Candidates candidates(*model_graph(job));
  const std::optional<std::string> rules = candidates.layout_for(*strategy, roles);
  if (!rules || (strategy->pipeline && candidates.has_own_layers())) {
    refuse("the model '{}' has nothing that the layout '{}' could split", job.model().name, name);
  }
  job.set("layout", *rules);
}

std::string name_strategy(const Rules& rules, const Pipeline& pipeline) {
  const Mesh& mesh = rules.mesh();
  if (mesh.size() == 1) return "one device";
  Names axes;
  for (int axis = 0; axis < mesh.axes().rank(); ++axis) {
    if (mesh.parts(axis) == 1) continue;
    Names names;
    for (const Rule& rule : rules.list()) {
      if (rule.axis != axis) continue;
      const std::string name =
          (pipeline.axes & axis_bit(axis)) != 0 ? "pipeline parallel" : name_rule(rule, names);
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
