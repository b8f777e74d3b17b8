#include "kernels/cuda/cudnn/engine.h"

#include <algorithm>

#include "kernels/cuda/steps/offers.h"
#include "layouts/messages.h"

namespace weft::kernels::cuda::cudnn {
namespace {

bool is_exact(const Descriptor& configuration, const Demands& demands) {
  const auto forbidden = [&](cudnnBackendNumericalNote_t note) {
    switch (note) {
      case CUDNN_NUMERICAL_NOTE_STRICT_NAN_PROP: return false;
      // On f32 operands this means TF32.
      case CUDNN_NUMERICAL_NOTE_TENSOR_CORE: return demands.true_fp32;
      // Atomics, narrowed operands or sums, and FFT and Winograd transforms, which lose digits.
      default: return true;
    }
  };
  const Descriptor engine =
      configuration.get(CUDNN_ATTR_ENGINECFG_ENGINE, CUDNN_BACKEND_ENGINE_DESCRIPTOR, 1).at(0);
  return std::ranges::none_of(
      engine.get<cudnnBackendNumericalNote_t>(CUDNN_ATTR_ENGINE_NUMERICAL_NOTE,
                                              CUDNN_NUMERICAL_NOTE_TYPE_COUNT),
      forbidden);
}

void check_workspace(const Descriptor& of, cudnnBackendAttributeName_t attribute,
                     const Demands& demands) {
  const int64_t bytes = of.get<int64_t>(attribute, 1).at(0);
  if (bytes <= demands.workspace_bytes) return;
  fail("one needs a workspace of {}, and the memory plan has {}", format_bytes(bytes),
       format_bytes(demands.workspace_bytes));
}

}  // namespace

Demands demands_of(const Call& piece, bool tf32) {
  Scratch scratch(piece);
  const View workspace = cudnn_scratch(piece, scratch).workspace;
  return {workspace.elements() * size_of(workspace.type),
          piece.inputs[0].type == DType::f32 && !tf32};
}

Descriptor choose_engine(const Graph& graph, const Target& target, const Demands& demands) {
  const auto* handle = std::get_if<cudnnHandle_t>(&target);
  const auto* described = std::get_if<Descriptor>(&target);
  Descriptor operations(graph.api, CUDNN_BACKEND_OPERATIONGRAPH_DESCRIPTOR);
  operations.set(CUDNN_ATTR_OPERATIONGRAPH_OPS, graph.operations);
  if (handle != nullptr) operations.set(CUDNN_ATTR_OPERATIONGRAPH_HANDLE, *handle);
  operations.finalize("describing a graph");

  std::string obstacle = "it offers none that is deterministic and precise";
  for (const cudnnBackendHeurMode_t mode : {CUDNN_HEUR_MODE_A, CUDNN_HEUR_MODE_FALLBACK}) {
    std::vector<Descriptor> configurations;
    try {
      Descriptor heuristic(graph.api, CUDNN_BACKEND_ENGINEHEUR_DESCRIPTOR);
      heuristic.set(CUDNN_ATTR_ENGINEHEUR_OPERATION_GRAPH, operations)
          .set(CUDNN_ATTR_ENGINEHEUR_MODE, mode);
      if (described != nullptr) heuristic.set(CUDNN_ATTR_ENGINEHEUR_DEVICEPROP, *described);
      configurations =
          heuristic.finalize("asking for engines")
              .get(CUDNN_ATTR_ENGINEHEUR_RESULTS, CUDNN_BACKEND_ENGINECFG_DESCRIPTOR, -1);
    } catch (const Error& error) {
      obstacle = error.what();
    }
    // The heuristics also name engines that turn out not to support the graph.
    for (const Descriptor& configuration : configurations) {
      try {
        if (!is_exact(configuration, demands)) continue;
        // Before the plan too, since building that may compile a kernel.
        check_workspace(configuration, CUDNN_ATTR_ENGINECFG_WORKSPACE_SIZE, demands);
        Descriptor plan(graph.api, CUDNN_BACKEND_EXECUTION_PLAN_DESCRIPTOR);
        plan.set(CUDNN_ATTR_EXECUTION_PLAN_ENGINE_CONFIG, configuration);
        if (handle != nullptr) plan.set(CUDNN_ATTR_EXECUTION_PLAN_HANDLE, *handle);
        if (described != nullptr) plan.set(CUDNN_ATTR_EXECUTION_PLAN_DEVICEPROP, *described);
        plan.finalize("building a plan");
        check_workspace(plan, CUDNN_ATTR_EXECUTION_PLAN_WORKSPACE_SIZE, demands);
        return plan;
      } catch (const Error& error) {
        obstacle = error.what();
      }
    }
  }
  fail("cuDNN has no suitable engine: {}", obstacle);
}

}  // namespace weft::kernels::cuda::cudnn
