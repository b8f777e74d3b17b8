#include "runtime/device/cuda/handles.h"

#include "layouts/messages.h"

namespace weft::cuda {

Stream make_stream(bool urgent) {
  int least = 0;
  int greatest = 0;
  check(cudaDeviceGetStreamPriorityRange(&least, &greatest), "asking for stream priorities");
  cudaStream_t stream = nullptr;
  check(cudaStreamCreateWithPriority(&stream, cudaStreamNonBlocking, urgent ? greatest : least),
        "making a stream");
  return Stream(stream);
}

Event make_event(bool timed) {
  cudaEvent_t event = nullptr;
  check(cudaEventCreateWithFlags(&event, timed ? cudaEventDefault : cudaEventDisableTiming),
        "making an event");
  return Event(event);
}

DeviceMemory allocate(int64_t bytes) {
  void* memory = nullptr;
  if (bytes > 0) {
    check(cudaMalloc(&memory, bytes),
          fmt::format("allocating {} on the GPU", format_bytes(bytes)).c_str());
  }
  return DeviceMemory(static_cast<std::byte*>(memory));
}

PinnedMemory allocate_pinned(int64_t bytes) {
  void* memory = nullptr;
  if (bytes > 0) {
    check(cudaHostAlloc(&memory, bytes, cudaHostAllocDefault),
          fmt::format("allocating {} of pinned host memory", format_bytes(bytes)).c_str());
  }
  return PinnedMemory(static_cast<std::byte*>(memory));
}

bool has_happened(const Event& event) {
  const cudaError_t status = cudaEventQuery(event.get());
  if (status == cudaErrorNotReady) return false;
  check(status, "running a program");
  return true;
}

double seconds_between(const Event& first, const Event& second) {
  float milliseconds = 0;
  check(cudaEventElapsedTime(&milliseconds, first.get(), second.get()), "timing a run");
  return milliseconds / 1000.0;
}

void order(const Stream& earlier, const Event& through, const Stream& later) {
  check(cudaEventRecord(through.get(), earlier.get()), "recording an event");
  check(cudaStreamWaitEvent(later.get(), through.get(), 0), "joining two streams");
}

}  // namespace weft::cuda
