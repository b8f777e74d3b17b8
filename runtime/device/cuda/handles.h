// The CUDA runtime's streams, events and memory, each with an owner.
#pragma once

#include <cstddef>
#include <cstdint>

#include "kernels/cuda/status.h"

namespace weft::cuda {

using kernels::cuda::check;
using kernels::cuda::Owned;

using Stream = Owned<cudaStream_t, cudaStreamDestroy>;
using Event = Owned<cudaEvent_t, cudaEventDestroy>;
using Graph = Owned<cudaGraphExec_t, cudaGraphExecDestroy>;
using DeviceMemory = Owned<std::byte*, cudaFree>;
using PinnedMemory = Owned<std::byte*, cudaFreeHost>;

// The blocks of an urgent stream's kernels go first when a multiprocessor comes free.
Stream make_stream(bool urgent);
Event make_event(bool timed);
// Both give null for no bytes.
DeviceMemory allocate(int64_t bytes);
PinnedMemory allocate_pinned(int64_t bytes);

bool has_happened(const Event& event);
double seconds_between(const Event& first, const Event& second);
// Makes `later` wait for all that `earlier` has been given so far.
void order(const Stream& earlier, const Event& through, const Stream& later);

}  // namespace weft::cuda
