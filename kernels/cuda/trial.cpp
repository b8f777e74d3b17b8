#include "kernels/cuda/trial.h"

#include <bit>
#include <cmath>
#include <cstdlib>
#include <cstring>

#include "kernels/random.h"
#include "layouts/text.h"

namespace weft::kernels::cuda {
namespace {

// Throws unless the two agree.
void compare(const std::vector<float>& fast, const std::vector<float>& plain, float tolerance) {
  float greatest = 0;
  for (float x : plain) greatest = std::max(greatest, std::abs(x));
  for (size_t i = 0; i < plain.size(); ++i) {
    if (std::abs(fast[i] - plain[i]) <= tolerance * greatest) continue;
    fail("it gave {} where the plain kernels gave {}", fast[i], plain[i]);
  }
}

}  // namespace

Trial::Trial(Libraries& libraries, bool tf32) : libraries_(libraries), tf32_(tf32) {
  cudaStream_t stream = nullptr;
  check(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking), "making a stream");
  stream_.reset(stream);
}

View Trial::zeros(DType type, Extents extents) {
  View view = dense_view(static_cast<int>(buffers_.size()), type, std::move(extents));
  const int64_t bytes = std::max<int64_t>(view.elements(), 1) * size_of(type);
  void* memory = nullptr;
  check(cudaMalloc(&memory, bytes), "allocating memory for a trial");
  memory_.emplace_back(memory);
  buffers_.push_back(static_cast<std::byte*>(memory));
  check(cudaMemsetAsync(memory, 0, bytes, stream_.get()), "clearing memory");
  return view;
}

// An f32 has more bits than TF32 holds, so that a fast path which drops them shows.
View Trial::random(DType type, Extents extents) {
  View view = zeros(type, std::move(extents));
  const int64_t size = size_of(type);
  std::vector<char> bytes(view.elements() * size);
  for (int64_t i = 0; i < view.elements(); ++i) {
    const float x = random_uniform(view.buffer, i) * 2 - 1;
    const uint32_t bits = std::bit_cast<uint32_t>(x) >> (32 - 8 * size);
    std::memcpy(&bytes[i * size], &bits, size);
  }
  copy(buffers_.back(), bytes.data(), view.elements() * size, cudaMemcpyHostToDevice);
  return view;
}

void Trial::run(Call call, const std::function<void(Plan&, const Call&)>& planner) {
  call.scratch = zeros(DType::f32, {cuda::scratch_bytes(call) / size_of(DType::f32)}).buffer;
  Plan plan{libraries_, buffers_, tf32_};
  planner(plan, call);
  for (const Launch& launch : plan.launches) launch(stream_.get());
  check(cudaStreamSynchronize(stream_.get()), "running a trial");
}

std::vector<float> Trial::read(const View& view) {
  const int64_t size = size_of(view.type);
  std::vector<char> bytes(view.elements() * size);
  copy(bytes.data(), buffers_[view.buffer], view.elements() * size, cudaMemcpyDeviceToHost);
  std::vector<float> values(view.elements());
  for (size_t i = 0; i < values.size(); ++i) {
    uint32_t bits = 0;
    std::memcpy(&bits, &bytes[i * size], size);
    values[i] = std::bit_cast<float>(bits << (32 - 8 * size));
  }
  return values;
}

void Trial::copy(void* to, const void* from, int64_t bytes, cudaMemcpyKind kind) {
  check(cudaMemcpyAsync(to, from, bytes, kind, stream_.get()), "copying a trial's tensor");
  check(cudaStreamSynchronize(stream_.get()), "copying a trial's tensor");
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
