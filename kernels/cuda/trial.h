// Tries a fast path on the real device before any program relies on it.
#pragma once

#include <functional>
#include <map>
#include <string>
#include <vector>

#include "kernels/cuda/prepare.h"

namespace weft::kernels::cuda {

// The elements from a view's first to its last.
int64_t span_of(const View& view);

// Tensors that live on the device for the length of a trial. Every step is waited for.
class Trial {
 public:
  explicit Trial(Libraries& libraries, bool tf32 = false);

  // All NaN, like a call's scratch here. So a kernel shows that leaves a result unwritten, or that
  // counts on zeros.
  View unwritten(DType type, Extents extents);
  // In [low, high), and the same for the same turn of every trial.
  View random(DType type, Extents extents, float low = -1, float high = 1);
  // Gives the call its scratch and runs what `preparer` lists for it.
  void run(Call call, const std::function<void(LaunchList&, const Call&)>& preparer);
  std::vector<float> read(const View& view);

  // Null if the GPU has no such room.
  std::byte* try_to_allocate(int64_t bytes);
  cudaStream_t stream() const { return stream_.get(); }
  void wait() const;

 private:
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
