// The boundary of the CUDA back end, lib/libweft_cuda.so, which is loaded only where there may be
// a GPU. WEFT_CUDA_MODULE names another file to load in its place.
#pragma once

#include <memory>
#include <string>
#include <vector>

#include "runtime/cluster/peers.h"
#include "runtime/device/device.h"

namespace weft {

struct Gpu {
  int ordinal = 0;  // Among those that this process sees.
  std::string uuid;
  std::string name;
  int64_t memory_bytes = 0;
};

struct GpuSurvey {
  std::vector<Gpu> gpus;
  std::string why_none;  // The cause and its remedy, if `gpus` is empty.
};

class CudaModule {
 public:
  virtual ~CudaModule() = default;
  // Lists the visible GPUs without making a context on any.
  virtual GpuSurvey survey() const = 0;
  // Takes one GPU and touches no other. Not collective: communicators are made by Device::load.
  virtual std::unique_ptr<Device> open(const Gpu& gpu, Peers& peers) const = 0;
};

}  // namespace weft

extern "C" const weft::CudaModule* weft_cuda_module();
