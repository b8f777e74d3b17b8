#include "runtime/device/discovery.h"

#include <dlfcn.h>

#include <cstdlib>
#include <filesystem>
#include <sstream>

#include "layouts/messages.h"
#include "runtime/cluster/resources.h"
#include "runtime/device/cpu/cpu_device.h"
#include "runtime/device/cuda_module.h"

namespace weft {
namespace {

namespace fs = std::filesystem;

constexpr const char* kModuleName = "libweft_cuda.so";

// Libraries are never unloaded: CUDA runs code of its own at exit.
void* load(const std::string& path) { return dlopen(path.c_str(), RTLD_NOW | RTLD_LOCAL); }

int count_by_driver(void* driver) {
  const auto start = reinterpret_cast<int (*)(unsigned)>(dlsym(driver, "cuInit"));
  const auto get_count = reinterpret_cast<int (*)(int*)>(dlsym(driver, "cuDeviceGetCount"));
  int count = 0;
  const bool answers =
      start != nullptr && get_count != nullptr && start(0) == 0 && get_count(&count) == 0;
  return answers ? count : 0;
}

fs::path find_module() {
  std::error_code ignored;
  const fs::path program = fs::read_symlink("/proc/self/exe", ignored).parent_path();
  std::vector<fs::path> folders = {program / "../lib", program / "../../lib"};
  Dl_info library{};
  if (dladdr(kModuleName, &library) != 0 && library.dli_fname != nullptr) {
    folders.insert(folders.begin(), fs::absolute(library.dli_fname, ignored).parent_path());
  }
  for (const fs::path& folder : folders) {
    if (fs::exists(folder / kModuleName, ignored)) return folder / kModuleName;
  }
  return kModuleName;
}

struct Survey : GpuSurvey {
  const CudaModule* module = nullptr;
  bool unusable = false;
};

Survey survey_gpus() {
  const char* chosen = std::getenv("WEFT_CUDA_MODULE");
  const bool overridden = chosen != nullptr && *chosen != '\0';
  // The module brings cuBLASLt, which costs 0.1 s and 150 MB, so the driver is looked for first.
  void* driver = overridden ? nullptr : load("libcuda.so.1");
  if (!overridden && driver == nullptr) {
    return {{.why_none = "there is no NVIDIA driver (libcuda.so.1)"}};
  }

  Survey survey;
  void* library = load(overridden ? fs::path(chosen) : find_module());
  void* entry = library == nullptr ? nullptr : dlsym(library, "weft_cuda_module");
  if (entry != nullptr) {
    survey.module = reinterpret_cast<decltype(&weft_cuda_module)>(entry)();
    static_cast<GpuSurvey&>(survey) = survey.module->survey();
  } else {
    const char* cause = dlerror();
    survey.why_none = fmt::format(
        "weft's CUDA back end cannot be loaded ({}). It needs the CUDA Toolkit and NCCL, both when "
        "weft is built and when it runs",
        cause != nullptr ? cause : "no entry point");
  }
  if (survey.gpus.empty()) {
    survey.unusable = overridden ? entry == nullptr : count_by_driver(driver) > 0;
  }
  return survey;
}

std::vector<GpuView> gather_views(Cluster& cluster, const Survey& survey) {
  std::string mine = fmt::format("{} {}", survey.unusable ? 1 : 0, survey.gpus.size());
  for (const Gpu& gpu : survey.gpus) mine += " " + gpu.uuid;
  std::vector<GpuView> views;
  for (const std::string& text : cluster.all_gather(mine + " " + survey.why_none)) {
    std::istringstream fields(text);
    GpuView& view = views.emplace_back();
    size_t count = 0;
    fields >> view.unusable >> count;
    view.uuids.resize(count);
    for (std::string& uuid : view.uuids) fields >> uuid;
    std::getline(fields >> std::ws, view.why_none, '\0');
  }
  return views;
}

// NCCL refuses two ranks of one host on a GPU, so each rank poses as a host, linked by sockets.
void pose_as_host(int rank) {
  setenv("NCCL_HOSTID", fmt::format("weft-rank-{}", rank).c_str(), /*overwrite=*/1);
  for (const auto& [name, value] : {std::pair{"NCCL_SOCKET_IFNAME", "lo"},
                                    {"NCCL_NET", "Socket"},
                                    {"NCCL_IB_DISABLE", "1"},
                                    {"NCCL_NVLS_ENABLE", "0"},
                                    {"NCCL_MAX_CTAS", "2"}}) {
    setenv(name, value, /*overwrite=*/0);
  }
}

std::vector<std::string> describe_devices(Cluster& cluster, const Device& device) {
  const std::vector<std::string> all = cluster.all_gather(device.description());
  std::vector<std::string> lines;
  for (const Node& node : cluster.nodes()) {
    std::vector<int> alike;
    for (int rank : node.ranks) {
      alike.push_back(rank);
      if (rank != node.ranks.back() && all[rank + 1] == all[rank]) continue;
      lines.push_back(fmt::format("{}, {}: {}", node.host, describe_ranks(alike), all[rank]));
      alike.clear();
    }
  }
  return lines;
}

}  // namespace

OpenedDevice open_device(Cluster& cluster, DeviceChoice choice, int threads) {
  cluster.require_same("--device", std::array{"auto", "cpu", "cuda"}[static_cast<int>(choice)]);
  const bool may_share = cluster.any(number_from_environment("WEFT_SHARE_GPU", 0) != 0);
  if (may_share) pose_as_host(cluster.rank());
  Survey survey;
  if (choice != DeviceChoice::cpu) cluster.together([&] { survey = survey_gpus(); });
  const std::vector<GpuView> views = gather_views(cluster, survey);
  const std::vector<int> chosen = assign_gpus(cluster.nodes(), views, choice, may_share);

  OpenedDevice opened;
  if (chosen.empty()) {
    opened.device = make_cpu_device(cluster, threads > 0 ? threads : cluster.default_threads());
    opened.why_cpu = views.front().why_none;
  } else {
    const Gpu& gpu = survey.gpus[chosen[cluster.rank()]];
    cluster.together([&] { opened.device = survey.module->open(gpu, cluster); });
  }
  opened.lines = describe_devices(cluster, *opened.device);
  if (!opened.why_cpu.empty()) opened.lines.push_back("Using the CPU: " + opened.why_cpu);
  return opened;
}

int count_gpus() { return static_cast<int>(survey_gpus().gpus.size()); }

}  // namespace weft
