// Chooses the cuDNN engine that runs a graph.
#pragma once

#include <variant>

#include "kernels/cuda/cudnn/graph.h"

namespace weft::kernels::cuda::cudnn {

// A GPU's handle, or a description of a GPU, for which cuDNN plans without having one.
using Target = std::variant<cudnnHandle_t, Descriptor>;

struct Demands {
  int64_t workspace_bytes = 0;
  bool true_fp32 = false;
};

Demands demands_of(const Call& piece, bool tf32);

// The execution plan of the first engine in the order of cuDNN's heuristics that repeats bit for
// bit, sums in fp32 and meets the demands. Nothing is timed. Throws Error if there is none.
Descriptor choose_engine(const Graph& graph, const Target& target, const Demands& demands);

}  // namespace weft::kernels::cuda::cudnn
