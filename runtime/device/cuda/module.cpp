// The module's entry: lists the GPUs, and opens one as a Device.

#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <tuple>

#include "layouts/messages.h"
#include "runtime/device/cuda/executable.h"
#include "runtime/device/cuda_module.h"
#include "runtime/device/peaks.h"

namespace weft::cuda {
namespace {

// Ampere brought bf16 and asynchronous copies, which the kernels take for granted.
constexpr int kOldestMajor = 8;

// For the buffers of NCCL's rings, the kernels' code, the graphs and the trials, which all come
// after the plan is checked. The plan itself counts NCCL's buffers between pairs of ranks.
constexpr size_t kMostHeldBack = size_t{2} << 30;

cudaDeviceProp properties_of(int ordinal) {
  cudaDeviceProp properties{};
  check(cudaGetDeviceProperties(&properties, ordinal), "describing a GPU");
  return properties;
}

// As nvidia-smi prints it.
std::string uuid_of(const cudaDeviceProp& properties) {
  std::string text = "GPU";
  for (int i = 0; i < 16; ++i) {
    if (i == 0 || i == 4 || i == 6 || i == 8 || i == 10) text += '-';
    text += fmt::format("{:02x}", static_cast<unsigned char>(properties.uuid.bytes[i]));
  }
  return text;
}

std::string version_of(cudaError_t (*get)(int*)) {
  int version = 0;
  check(get(&version), "asking for its version");
  return version == 0 ? "" : fmt::format("{}.{}", version / 1000, version % 1000 / 10);
}

std::string why_no_gpu(cudaError_t status) {
  const char* visible = std::getenv("CUDA_VISIBLE_DEVICES");
  if (status == cudaErrorNoDevice) {
    if (visible == nullptr) return "the NVIDIA driver finds no GPU; see what nvidia-smi says";
    return fmt::format("CUDA_VISIBLE_DEVICES is '{}', which names no GPU of this host", visible);
  }
  if (status != cudaErrorInsufficientDriver) {
    return fmt::format("CUDA does not start: {}; see what nvidia-smi says",
                       cudaGetErrorString(status));
  }
  const std::string driver = version_of(cudaDriverGetVersion);
  if (driver.empty()) return "no NVIDIA driver is installed; a container needs --gpus all";
  return fmt::format("the NVIDIA driver supports CUDA {}, and weft was built for {}; update it",
                     driver, version_of(cudaRuntimeGetVersion));
}

class CudaDevice : public Device {
 public:
  CudaDevice(const Gpu& gpu, Peers& peers) : gpu_(gpu) {
    check(cudaSetDevice(gpu.ordinal), "taking the GPU");
    const cudaDeviceProp properties = properties_of(gpu.ordinal);
    context_ =
        std::make_unique<Context>(gpu.ordinal, 10 * properties.major + properties.minor, peers);
  }

  ~CudaDevice() override {
    try {
      if (std::uncaught_exceptions() == 0) context_->communicators.close();
    } catch (const std::exception& error) {
      std::fprintf(stderr, "warning: %s\n", error.what());
    }
    context_->give_up();
    // Freeing would wait for the kernels that hang. The end of the process frees it all.
    if (context_->is_wedged()) std::ignore = context_.release();
  }

  kernels::Backend backend() const override { return kernels::Backend::cuda; }

  std::string description() const override {
    return fmt::format("{} (GPU {})", gpu_.name, gpu_.ordinal);
  }

  std::vector<std::string> versions() const override {
    return {"CUDA " + version_of(cudaRuntimeGetVersion),
            "driver for CUDA " + version_of(cudaDriverGetVersion),
            kernels::cuda::cublas_version(),
            nccl_version(),
            kernels::cuda::nvrtc_version(),
            kernels::cuda::cudnn_version()};
  }

  double peak_flops(DType type, bool tf32) const override {
    return peak_flops_of(gpu_.name, type, tf32);
  }

  int64_t free_bytes() const override {
    context_->select();
    size_t free = 0;
    size_t total = 0;
    check(cudaMemGetInfo(&free, &total), "asking for the free memory");
    return static_cast<int64_t>(free - std::min({free, total / 16, kMostHeldBack}));
  }

  int64_t allocated_bytes() const override {
    int64_t bytes = state_bytes_ + arena_bytes_;
    for (const Slot& slot : context_->slots) bytes += slot.bytes;
    return bytes;
  }

  void reserve(int64_t state_bytes, int64_t arena_bytes) override {
    context_->select();
    if (!context_->slots.empty()) fail("a GPU's memory cannot change while programs are loaded");
    context_->state.reset();
    context_->arena.reset();
    state_bytes_ = arena_bytes_ = 0;
    context_->state = allocate(state_bytes);
    context_->arena = allocate(arena_bytes);
    state_bytes_ = state_bytes;
    arena_bytes_ = arena_bytes;
    if (state_bytes == 0) return;
    check(cudaMemsetAsync(context_->state.get(), 0, state_bytes, context_->compute.get()),
          "clearing the state");
  }

  void write_state(int64_t offset, std::span<const std::byte> bytes) override {
    copy(state_at(offset, bytes.size()), bytes.data(), bytes.size(), cudaMemcpyHostToDevice);
  }

  void read_state(int64_t offset, std::span<std::byte> bytes) override {
    copy(bytes.data(), state_at(offset, bytes.size()), bytes.size(), cudaMemcpyDeviceToHost);
  }

  std::unique_ptr<Executable> load(const Program& program, bool profile) override {
    context_->select();
    if (program.arena_bytes > arena_bytes_) {
      fail("a program needs an arena of {}, and {} is reserved", format_bytes(program.arena_bytes),
           format_bytes(arena_bytes_));
    }
    // Loading allocates and may wait for the whole GPU, which only await() does with a deadline.
    context_->await(nullptr);
    return make_executable(*context_, program, profile);
  }

 private:
  std::byte* state_at(int64_t offset, size_t bytes) const {
    if (offset < 0 || offset + static_cast<int64_t>(bytes) > state_bytes_) {
      fail("{} bytes at {} lie outside a state of {}", bytes, offset, state_bytes_);
    }
    return context_->state.get() + offset;
  }

  void copy(void* to, const void* from, size_t bytes, cudaMemcpyKind kind) {
    context_->select();
    context_->await(nullptr);
    if (bytes == 0) return;
    check(cudaMemcpyAsync(to, from, bytes, kind, context_->compute.get()), "copying state");
    check(cudaStreamSynchronize(context_->compute.get()), "copying state");
  }

  Gpu gpu_;
  std::unique_ptr<Context> context_;
  int64_t state_bytes_ = 0;
  int64_t arena_bytes_ = 0;
};

class Module : public CudaModule {
 public:
  GpuSurvey survey() const override {
    int count = 0;
    const cudaError_t status = cudaGetDeviceCount(&count);
    if (status != cudaSuccess) return {{}, why_no_gpu(status)};
    GpuSurvey found;
    std::string why_none = why_no_gpu(cudaErrorNoDevice);
    for (int ordinal = 0; ordinal < count; ++ordinal) {
      const cudaDeviceProp properties = properties_of(ordinal);
      const std::string name = properties.name;
      if (properties.major >= kOldestMajor) {
        found.gpus.push_back(
            {ordinal, uuid_of(properties), name, static_cast<int64_t>(properties.totalGlobalMem)});
      } else {
        why_none = fmt::format("the {} has compute capability {}.{}, and weft needs {}.0 or later",
                               name, properties.major, properties.minor, kOldestMajor);
      }
    }
    if (found.gpus.empty()) found.why_none = why_none;
    return found;
  }

  std::unique_ptr<Device> open(const Gpu& gpu, Peers& peers) const override {
    return std::make_unique<CudaDevice>(gpu, peers);
  }
};

}  // namespace
}  // namespace weft::cuda

const weft::CudaModule* weft_cuda_module() {
  static const weft::cuda::Module module;
  return &module;
}
