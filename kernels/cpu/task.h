// A kernel call made ready for the CPU: addresses, variants and each thread's share are all fixed.
#pragma once

#include <cstddef>
#include <functional>
#include <vector>

#include "kernels/call.h"
#include "kernels/cpu/processor.h"

namespace weft::kernels::cpu {

// One of the threads that run a task.
struct Worker {
  int index = 0;
  int count = 1;
  float* space = nullptr;    // Its own, aligned to a cache line.
  int64_t space_stride = 0;  // From there to the next worker's.

  // What a worker left in its space, for the next task of the same call.
  float* space_of(int worker) const { return space + (worker - index) * space_stride; }
};

// Its workers do not wait for each other; all end before the next task starts.
struct Task {
  int workers = 1;
  int64_t space = 0;  // The floats that each needs.
  std::function<void(const Worker&)> run;
};
using Tasks = std::vector<Task>;

// Where calls will run. The processor must outlive their tasks.
struct Site {
  const Processor& processor;
  int threads;
  std::vector<std::byte*> buffers;

  std::byte* address(const View& view) const {
    return view.is_counter() ? nullptr : buffers[view.buffer] + view.offset * size_of(view.type);
  }
  template <class Element = float>
  Element* data(const View& view) const {
    return reinterpret_cast<Element*>(address(view));
  }
};

Tasks prepare(const Call& call, const Site& site);

}  // namespace weft::kernels::cpu
