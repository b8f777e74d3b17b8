#include "kernels/cuda/trial.h"

#include <bit>
#include <cmath>
#include <cstdlib>
#include <cstring>

#include "layouts/messages.h"

namespace weft::kernels::cuda {
namespace {

// Throws unless the two agree.
void compare(const std::vector<float>& fast, const std::vector<float>& plain, float tolerance) {
  float greatest = 0;
  for (float x : plain) greatest = std::max(greatest, std::abs(x));
  for (size_t i = 0; i < plain.size(); ++i) {
    if (std::isnan(plain[i]) && std::isnan(fast[i])) continue;  // A gap that neither writes.
    if (std::abs(fast[i] - plain[i]) <= tolerance * greatest) continue;
    fail("it gave {} where the plain kernels gave {}", fast[i], plain[i]);
  }
}

}  // namespace

int64_t span_of(const View& view) {
  int64_t span = 1;
  for (int d = 0; d < view.rank(); ++d) span += (view.extents[d] - 1) * view.strides[d];
  return span;
}

Trial::Trial(Libraries& libraries, bool tf32) : libraries_(libraries), tf32_(tf32) {
  cudaStream_t stream = nullptr;
  check(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking), "making a stream");
  stream_.reset(stream);
}

std::byte* Trial::try_to_allocate(int64_t bytes) {
  void* memory = nullptr;
  const cudaError_t status = cudaMalloc(&memory, bytes);
  if (status == cudaErrorMemoryAllocation) {
    cudaGetLastError();  // Or a later call would report it.
    return nullptr;
  }
  check(status, "allocating memory for a trial");
  return static_cast<std::byte*>(memory_.emplace_back(memory).get());
}

View Trial::unwritten(DType type, Extents extents) {
  View view = dense_view(static_cast<int>(buffers_.size()), type, std::move(extents));
  const int64_t bytes = std::max<int64_t>(view.elements(), 1) * size_of(type);
  std::byte* memory = buffers_.emplace_back(try_to_allocate(bytes));
  if (memory == nullptr) fail("the GPU has no room for {} more", format_bytes(bytes));
  check(cudaMemsetAsync(memory, 0xff, bytes, stream()), "filling memory");
  return view;
}

// An f32 has more bits than TF32 holds, so that a fast path which drops them shows.
View Trial::random(DType type, Extents extents, float low, float high) {
  View view = unwritten(type, std::move(extents));
  const Expr expr{{{.fn = Fn::uniform, .args = {0, 1}, .key = static_cast<uint64_t>(view.buffer)},
                   {.fn = Fn::constant, .value = high - low},
                   {Fn::mul, {0, 1}},
                   {.fn = Fn::constant, .value = low},
                   {Fn::add, {2, 3}}},
                  {4}};
  const Extents all = {view.elements()};
  const View step{kCounter, DType::i32, 0, all, {0}};
  run({Map{expr},
       {dense_view(kCounter, DType::i32, all), step},
       {dense_view(view.buffer, type, all)}},
      prepare_call);
  return view;
}

void Trial::run(Call call, const std::function<void(LaunchList&, const Call&)>& preparer) {
  call.scratch = unwritten(DType::f32, {cuda::scratch_bytes(call) / size_of(DType::f32)}).buffer;
  wait();  // Planning may try a product, on another stream.
  LaunchList list{libraries_, buffers_, tf32_};
  preparer(list, call);
  for (const Launch& launch : list.launches) launch(stream());
  wait();
}

void Trial::wait() const { check(cudaStreamSynchronize(stream()), "running a trial"); }

std::vector<float> Trial::read(const View& view) {
  const int64_t size = size_of(view.type);
  std::vector<char> bytes(view.elements() * size);
  check(cudaMemcpyAsync(bytes.data(), buffers_[view.buffer], bytes.size(), cudaMemcpyDeviceToHost,
                        stream()),
        "copying a trial's tensor");
  wait();
  std::vector<float> values(view.elements());
  for (size_t i = 0; i < values.size(); ++i) {
    uint32_t bits = 0;
    std::memcpy(&bits, &bytes[i * size], size);
    values[i] = std::bit_cast<float>(bits << (32 - 8 * size));
  }
  return values;
}

bool Verdicts::passes(const std::string& name, const std::function<void()>& attempt) {
  const auto [verdict, is_new] = verdicts_.try_emplace(name, false);
  const char* allowed = std::getenv("WEFT_CUDA_FAST_PATHS");
  if (!is_new || (allowed != nullptr && std::string_view(allowed) == "0")) return verdict->second;
  try {
    attempt();
    verdict->second = true;
  } catch (const Error& error) {
    fmt::print(stderr, "warning: {} failed its trial, so slower kernels take its place: {}\n", name,
               error.what());
  }
  return verdict->second;
}

bool Verdicts::agree(const std::string& name, const Results& fast, const Results& plain,
                     float tolerance) {
  return passes(name, [&] {
    const auto found = fast();
    const auto expected = plain();
    for (size_t i = 0; i < expected.size(); ++i) compare(found[i], expected[i], tolerance);
  });
}

}  // namespace weft::kernels::cuda
