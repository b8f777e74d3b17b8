#include "kernels/cuda/nvrtc.h"

#include <nvrtc.h>

#include <algorithm>
#include <array>
#include <vector>

#include "kernels/cuda/source.h"
#include "layouts/messages.h"

namespace weft::kernels::cuda {
namespace {

void check_nvrtc(nvrtcResult status, const char* doing) {
  if (status != NVRTC_SUCCESS)
    fail("NVRTC failed while {}: {}", doing, nvrtcGetErrorString(status));
}

void destroy(nvrtcProgram program) { nvrtcDestroyProgram(&program); }

template <class Size, class Get>
std::string fetch(nvrtcProgram program, Size size_of, Get get) {
  size_t size = 0;
  check_nvrtc(size_of(program, &size), "sizing its output");
  std::string text(size, '\0');
  check_nvrtc(get(program, text.data()), "handing over its output");
  return text;
}

// The newest architecture that NVRTC knows and a GPU of `architecture` can run.
int nearest_known(int architecture) {
  int count = 0;
  check_nvrtc(nvrtcGetNumSupportedArchs(&count), "counting architectures");
  std::vector<int> known(count);
  check_nvrtc(nvrtcGetSupportedArchs(known.data()), "listing architectures");
  std::erase_if(known, [&](int other) { return other > architecture; });
  if (known.empty()) fail("{} cannot compile for sm_{}", nvrtc_version(), architecture);
  return *std::max_element(known.begin(), known.end());
}

}  // namespace

std::string compile(const std::string& source, int architecture) {
  nvrtcProgram program = nullptr;
  check_nvrtc(nvrtcCreateProgram(&program, source.c_str(), "generated.cu", 0, nullptr, nullptr),
              "reading a kernel");
  const Owned<nvrtcProgram, destroy> owner(program);
  const int target = nearest_known(architecture);
  const bool exact = target == architecture;
  const std::string flag =
      fmt::format("--gpu-architecture={}_{}", exact ? "sm" : "compute", target);
  const std::array options = {flag.c_str(), "--std=c++17", "--fmad=false",
                              "--device-as-default-execution-space"};
  const nvrtcResult status = nvrtcCompileProgram(program, options.size(), options.data());
  if (status != NVRTC_SUCCESS) {
    fail("NVRTC could not compile a kernel: {}\n{}", nvrtcGetErrorString(status),
         fetch(program, nvrtcGetProgramLogSize, nvrtcGetProgramLog).c_str());
  }
  return exact ? fetch(program, nvrtcGetCUBINSize, nvrtcGetCUBIN)
               : fetch(program, nvrtcGetPTXSize, nvrtcGetPTX);
}

std::string nvrtc_version() {
  int major = 0;
  int minor = 0;
  check_nvrtc(nvrtcVersion(&major, &minor), "giving its version");
  return fmt::format("NVRTC {}.{}", major, minor);
}

cudaKernel_t GeneratedKernels::get(const std::string& source) {
  Loaded& loaded = loaded_[source];
  if (loaded.kernel != nullptr) return loaded.kernel;
  loaded.code = compile(source, architecture_);
  cudaLibrary_t library = nullptr;
  check(cudaLibraryLoadData(&library, loaded.code.data(), nullptr, nullptr, 0, nullptr, nullptr, 0),
        "loading a generated kernel");
  loaded.library.reset(library);
  check(cudaLibraryGetKernel(&loaded.kernel, library, kGeneratedKernel),
        "finding a generated kernel");
  return loaded.kernel;
}

}  // namespace weft::kernels::cuda
