#include "runtime/device/doctor.h"

#include <sys/statvfs.h>

#include <algorithm>
#include <cmath>
#include <iomanip>
#include <numeric>
#include <sstream>

#include "layouts/box.h"
#include "layouts/messages.h"
#include "runtime/cluster/linked_mpi.h"

namespace weft {
namespace {

using kernels::dense_view;
using kernels::Fn;

constexpr int kRuns = 4;
// NCCL takes tens of megabytes of /dev/shm for each rank, and Docker gives 64 in all.
constexpr int64_t kSharedBytesForNccl = 500'000'000;

// Three buffers of `elements` floats in the state region, and a program of one instruction on them.
class Trial {
 public:
  Trial(Device& device, int64_t elements) : device_(device), elements_(elements) {
    const int64_t bytes = ceil_div(elements * 4, kBufferAlignment) * kBufferAlignment;
    for (int b = 0; b < 3; ++b) program_.buffers.push_back({Region::state, bytes, b * bytes});
  }

  // These return the least seconds of a few runs.
  double compute(kernels::Call call, const std::vector<float>& a, const std::vector<float>& b) {
    program_.arena_bytes = kernels::scratch_bytes(call, device_.backend());
    if (program_.arena_bytes > 0) {
      call.scratch = static_cast<int>(program_.buffers.size());
      program_.buffers.push_back({Region::arena, program_.arena_bytes});
    }
    program_.instructions = {{std::move(call), "doctor"}};
    return run(a, b);
  }

  double all_reduce(Group group, const std::vector<float>& a) {
    const Part part{.input = dense_view(0, DType::f32, {elements_}),
                    .output = dense_view(2, DType::f32, {elements_}),
                    .tensor = "the test vector",
                    .elements = elements_};
    program_.groups = {std::move(group)};
    program_.instructions = {{Collective{.parts = {part}}, "doctor"}, {Wait{1}, "doctor"}};
    return run(a, a);
  }

  const std::vector<float>& result() const { return result_; }

 private:
  double run(const std::vector<float>& a, const std::vector<float>& b) {
    device_.reserve(3 * program_.buffers[0].bytes, program_.arena_bytes);
    device_.write_state(program_.buffers[0].offset, std::as_bytes(std::span(a)));
    device_.write_state(program_.buffers[1].offset, std::as_bytes(std::span(b)));
    const auto executable = device_.load(program_, /*profile=*/false);
    double least = HUGE_VAL;
    for (int run = 0; run < kRuns; ++run) {
      executable->input();
      executable->launch();
      least = std::min(least, executable->finish().seconds);
    }
    result_.resize(elements_);
    device_.read_state(program_.buffers[2].offset, std::as_writable_bytes(std::span(result_)));
    return std::max(least, 1e-9);
  }

  Device& device_;
  int64_t elements_;
  Program program_;
  std::vector<float> result_;
};

// Whole numbers from -8 to 7, whose sums and products are exact in any order.
std::vector<float> numbers(int64_t count, uint32_t seed) {
  std::vector<float> values(count);
  for (float& value : values) {
    seed = seed * 1664525 + 1013904223;
    value = static_cast<float>(seed >> 28) - 8;
  }
  return values;
}

void compare(const std::vector<float>& got, const std::vector<float>& wanted) {
  const auto [wrong, right] = std::mismatch(got.begin(), got.end(), wanted.begin());
  if (wrong != got.end()) fail("element {} is {}, not {}", wrong - got.begin(), *wrong, *right);
}

Finding check_vector_add(Device& device) {
  constexpr int64_t kCount = 100'003;
  const std::vector<float> a = numbers(kCount, 1), b = numbers(kCount, 2);
  const auto view = [](int buffer) { return dense_view(buffer, DType::f32, {kCount}); };
  const kernels::Expr sum{{{Fn::input, {0}}, {Fn::input, {1}}, {Fn::add, {0, 1}}}, {2}};
  Trial trial(device, kCount);
  trial.compute({kernels::Map{sum}, {view(0), view(1)}, {view(2)}}, a, b);
  std::vector<float> wanted(kCount);
  std::transform(a.begin(), a.end(), b.begin(), wanted.begin(), std::plus());
  compare(trial.result(), wanted);
  return {.detail = format_count(kCount) + " elements equal the host's"};
}

Finding check_gemm(Device& device) {
  constexpr int64_t kSide = 256;
  const std::vector<float> a = numbers(kSide * kSide, 3), b = numbers(kSide * kSide, 4);
  const auto view = [](int buffer) { return dense_view(buffer, DType::f32, {1, kSide, kSide}); };
  Trial trial(device, kSide * kSide);
  const double seconds = trial.compute({kernels::Gemm{}, {view(0), view(1)}, {view(2)}}, a, b);
  std::vector<float> wanted(kSide * kSide);
  for (int64_t i = 0; i < kSide; ++i) {
    for (int64_t k = 0; k < kSide; ++k) {
      for (int64_t j = 0; j < kSide; ++j)
        wanted[i * kSide + j] += a[i * kSide + k] * b[k * kSide + j];
    }
  }
  compare(trial.result(), wanted);
  const double rate = 2.0 * kSide * kSide * kSide / seconds;
  return {.detail = fmt::format("{0} x {0} equals the host's, {1:.1f} GFLOP/s", kSide, rate / 1e9),
          .rate = rate};
}

Finding check_all_reduce(Cluster& cluster, Device& device) {
  constexpr int64_t kCount = 4'000'000;
  const int ranks = cluster.size();
  Group all{{"all"}, std::vector<int>(ranks), cluster.rank()};
  std::iota(all.ranks.begin(), all.ranks.end(), 0);
  std::vector<float> mine = numbers(kCount, 5), wanted = mine;
  for (float& value : mine) value += cluster.rank();
  for (float& value : wanted) value = ranks * (value + (ranks - 1) / 2.0F);

  Trial trial(device, kCount);
  const double seconds = trial.all_reduce(all, mine);
  // As nccl-tests count it, so that the figure does not depend on the number of ranks.
  const double rate = kCount * 4 / seconds * 2 * (ranks - 1) / ranks;
  try {
    compare(trial.result(), wanted);
  } catch (const Error& error) {
    return {
        "all_reduce", false, error.what(),
        "Run weft doctor on each host alone, then on pairs, to find the faulty device or link."};
  }
  return {"all_reduce", true,
          fmt::format("{} over {} ranks in {:.2f} ms, {:.2f} GB/s of bus bandwidth",
                      format_bytes(kCount * 4), ranks, seconds * 1e3, rate / 1e9),
          "", rate};
}

Finding check_versions(Cluster& cluster, const std::vector<std::string>& versions) {
  const std::string first = cluster.broadcast(join(versions));
  if (first == join(versions)) return {"versions", true, "the same as rank 0's"};
  return {"versions", false, fmt::format("{} here, but {} on rank 0", join(versions), first),
          "Install the same driver and libraries on every host."};
}

Finding check_shared_memory() {
  struct statvfs disk {};
  const auto free =
      static_cast<int64_t>(statvfs("/dev/shm", &disk) == 0 ? disk.f_bavail * disk.f_frsize : 0);
  const bool ok = free >= kSharedBytesForNccl;
  return {"shared_memory", ok, format_bytes(free) + " free in /dev/shm",
          ok ? ""
             : "NCCL needs more. Docker: --shm-size 1g. Kubernetes: mount an emptyDir with medium "
               "Memory on /dev/shm."};
}

Finding attempt(const char* name, Finding (*check)(Device&), Device& device) {
  try {
    Finding finding = check(device);
    finding.check = name;
    return finding;
  } catch (const std::exception& error) {
    return {name, false, error.what(),
            device.backend() == kernels::Backend::cuda
                ? "Look for other jobs and ECC errors with nvidia-smi -q, check that the driver "
                  "supports this CUDA version, and try another GPU with CUDA_VISIBLE_DEVICES."
                : "Build weft on this kind of processor. If that does not help, test the memory."};
  }
}

std::string encode(const RankFindings& report) {
  std::ostringstream text;
  text << std::quoted(report.device) << report.free_bytes << ' ' << report.versions.size();
  for (const std::string& version : report.versions) text << std::quoted(version);
  for (const Finding& each : report.findings) {
    text << std::quoted(each.check) << each.ok << std::quoted(each.detail)
         << std::quoted(each.remedy) << each.rate;
  }
  return text.str();
}

void decode(const std::string& bytes, RankFindings& report) {
  std::istringstream text(bytes);
  size_t versions = 0;
  text >> std::quoted(report.device) >> report.free_bytes >> versions;
  report.versions.resize(versions);
  for (std::string& version : report.versions) text >> std::quoted(version);
  for (Finding each; text >> std::quoted(each.check) >> each.ok >> std::quoted(each.detail) >>
                     std::quoted(each.remedy) >> each.rate;) {
    report.findings.push_back(each);
  }
}

}  // namespace

std::vector<RankFindings> examine(Cluster& cluster, Device& device) {
  RankFindings mine{.device = device.description(),
                    .free_bytes = device.free_bytes(),
                    .versions = device.versions()};
  mine.versions.push_back(linked_mpi().version);
  mine.findings = {attempt("vector_add", check_vector_add, device),
                   attempt("gemm", check_gemm, device)};
  if (device.backend() == kernels::Backend::cuda && cluster.local_size() > 1) {
    mine.findings.push_back(check_shared_memory());
  }
  if (cluster.size() > 1) mine.findings.push_back(check_versions(cluster, mine.versions));

  // A rank that cannot compute may not reach a collective, and would leave the others in it.
  const bool broken = !mine.findings[0].ok || !mine.findings[1].ok;
  if (cluster.size() > 1 && !cluster.any(broken)) {
    try {
      mine.findings.push_back(check_all_reduce(cluster, device));
    } catch (const Error& error) {
      fail(
          "The all-reduce failed: {}\nWith GPUs, run again with NCCL_DEBUG=INFO, name the network "
          "in NCCL_SOCKET_IFNAME, and raise the memlock limit (ulimit -l unlimited).",
          error.what());
    }
  }

  std::vector<RankFindings> reports;
  for (const std::string& bytes : cluster.all_gather(encode(mine))) {
    const int rank = static_cast<int>(reports.size());
    reports.push_back({rank, cluster.nodes()[cluster.node_of(rank)].host});
    decode(bytes, reports.back());
  }
  return reports;
}

}  // namespace weft
