// Tries a fast path on the real device before any program relies on it.
#pragma once

#include <functional>
#include <map>
#include <string>
#include <vector>

#include "kernels/cuda/plan.h"

namespace weft::kernels::cuda {

// Tensors that live on the device for the length of a trial. Every step is waited for.
class Trial {
 public:
  explicit Trial(Libraries& libraries, bool tf32 = false);

  View zeros(DType type, Extents extents);
  // In [-1, 1), and the same for the same turn of every trial.
  View random(DType type, Extents extents);
  // Gives the call its scratch and runs what `planner` plans for it.
  void run(Call call, const std::function<void(Plan&, const Call&)>& planner);
  std::vector<float> read(const View& view);

 private:
  void copy(void* to, const void* from, int64_t bytes, cudaMemcpyKind kind);

  Libraries& libraries_;
  bool tf32_;
  Owned<cudaStream_t, cudaStreamDestroy> stream_;
  std::vector<Owned<void*, cudaFree>> memory_;
  std::vector<std::byte*> buffers_;
};

class Verdicts {
 public:
  using Results = std::function<std::vector<std::vector<float>>()>;

  // Whether `attempt` throws no Error. Tries once for each name, and warns if it does.
  // WEFT_CUDA_FAST_PATHS=0 turns every fast path off.
  bool passes(const std::string& name, const std::function<void()>& attempt);
  // Passes if each fast result is within `tolerance` of the plain one, relative to the greatest
  // element of that.
  bool agree(const std::string& name, const Results& fast, const Results& plain, float tolerance);

 private:
  std::map<std::string, bool> verdicts_;
};

}  // namespace weft::kernels::cuda
