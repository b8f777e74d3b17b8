#include <fmt/format.h>

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstring>

#include "kernels/operands.h"
#include "kernels/random.h"
#include "tests/kernels/cases.h"
#include "tests/kernels/reference.h"

namespace weft::test {
namespace {

using namespace kernels;
using Bytes = std::vector<std::byte>;

// Guards and scratch memory read as NaN in both floating-point types.
constexpr std::byte kPoison{0xFF};

void put(std::byte* to, DType type, double value) {
  auto bits = type == DType::i32 ? static_cast<uint32_t>(static_cast<int32_t>(value))
                                 : std::bit_cast<uint32_t>(static_cast<float>(value));
  if (type == DType::bf16) bits = (bits + 0x7FFF + (bits >> 16 & 1)) >> 16;
  std::memcpy(to, &bits, size_of(type));
}

double get(const std::byte* from, DType type) {
  uint32_t bits = 0;
  std::memcpy(&bits, from, size_of(type));
  if (type == DType::i32) return static_cast<int32_t>(bits);
  return std::bit_cast<float>(type == DType::bf16 ? bits << 16 : bits);
}

double rounded(double value, DType type) {
  std::byte bytes[4];
  put(bytes, type, value);
  return get(bytes, type);
}

std::vector<Values> initial_values(const KernelCase& test) {
  std::vector<Values> buffers;
  for (const auto& [type, elements, fill] : test.buffers) {
    Values& values = buffers.emplace_back(elements);
    for (int64_t i = 0; i < elements; ++i) {
      double value = fill.low + (fill.high - fill.low) * random_uniform(buffers.size(), i);
      if (fill.whole || type == DType::i32) value = std::floor(value);
      values[i] = rounded(fill.cycle.empty() ? value : fill.cycle[i % fill.cycle.size()], type);
      if (fill.zeros > 0 && std::isfinite(values[i]) &&
          random_uniform(~buffers.size(), i) < fill.zeros)
        values[i] = 0;
    }
  }
  const auto* attention = std::get_if<Attention>(&test.call.kernel);
  if (attention != nullptr && attention->pass != Attention::Pass::forward) {
    const Call forward = forward_call_of(test.call);
    const std::vector<Values> results = reference(forward, buffers);
    for (size_t r = 0; r < results.size(); ++r) {
      const View& view = forward.outputs[r];
      size_t i = 0;
      for (int64_t place : places_of(view)) {
        buffers[view.buffer][place] = rounded(results[r][i++], view.type);
      }
    }
  }
  return buffers;
}

// The absolute error that is allowed anywhere in an output. Sums cancel, so theirs follows the
// output's greatest value. Attention in bf16 may round its weights to bf16 too.
double floor_of_error(const Call& call, const Values& expected) {
  if (std::holds_alternative<Map>(call.kernel)) return 1e-6;
  double greatest = 1;
  for (double value : expected) {
    if (std::isfinite(value)) greatest = std::max(greatest, std::abs(value));
  }
  const bool coarse =
      std::holds_alternative<Attention>(call.kernel) && call.inputs[0].type == DType::bf16;
  return greatest * (coarse ? 1e-2 : 1e-5);
}

// cuBLASLt may round a product to bf16 before it adds the bias, which costs each element up to half
// a unit in the last place of what it was then.
Values error_before_bias(Call call, const std::vector<Values>& buffers) {
  auto* gemm = std::get_if<Gemm>(&call.kernel);
  auto* convolution = std::get_if<Convolution>(&call.kernel);
  bool* bias = gemm != nullptr          ? &gemm->bias
               : convolution != nullptr ? &convolution->bias
                                        : nullptr;
  if (bias == nullptr || !*bias || call.outputs[0].type != DType::bf16) return {};
  *bias = false;
  if (gemm != nullptr) gemm->relu = false;
  call.inputs.erase(call.inputs.begin() + 2);
  Values errors = reference(call, buffers)[0];
  for (double& error : errors) error = 0x1p-8 * std::abs(error);
  return errors;
}

bool close(double actual, double expected, DType type, double floor) {
  if (std::isnan(expected)) return std::isnan(actual);
  if (type == DType::i32 || std::isinf(static_cast<float>(expected))) {
    return actual == rounded(expected, type);
  }
  const double relative = type == DType::bf16 ? 0x1p-8 : 2e-6;
  return std::abs(actual - expected) <= floor + relative * std::abs(expected);
}

}  // namespace

std::string check(Device& device, const KernelCase& test) {
  const std::vector<Values> values = initial_values(test);
  Program program;
  Bytes before(kBufferAlignment, kPoison);
  for (size_t b = 0; b < values.size(); ++b) {
    const DType type = test.buffers[b].type;
    const int64_t offset = std::ssize(before), bytes = std::ssize(values[b]) * size_of(type);
    program.buffers.push_back({Region::state, bytes, offset});
    before.resize(offset + (bytes / kBufferAlignment + 2) * kBufferAlignment, kPoison);
    for (size_t i = 0; i < values[b].size(); ++i) {
      put(&before[offset + i * size_of(type)], type, values[b][i]);
    }
  }
  Call call = test.call;
  const int64_t scratch = scratch_bytes(call, device.backend()), scratch_at = std::ssize(before);
  if (scratch > 0) {
    call.scratch = static_cast<int>(program.buffers.size());
    program.buffers.push_back({Region::state, scratch, scratch_at});
    before.resize(scratch_at + scratch + kBufferAlignment, kPoison);
  }
  program.instructions.push_back({call, test.name});

  device.reserve(std::ssize(before), 0);
  const auto executable = device.load(program, false);
  const auto run = [&] {
    device.write_state(0, before);
    executable->launch();
    executable->finish();
    Bytes bytes(before.size());
    device.read_state(0, bytes);
    std::fill_n(bytes.begin() + scratch_at, scratch, kPoison);
    return bytes;
  };
  Bytes after = run();
  if (run() != after) return test.name + ": two runs give different bits";

  const std::vector<Values> expected = reference(call, values);
  const Values earlier =
      device.backend() == Backend::cuda ? error_before_bias(call, values) : Values();
  for (size_t o = 0; o < expected.size(); ++o) {
    const View& view = call.outputs[o];
    const double floor = floor_of_error(call, expected[o]);
    const std::vector<int64_t> places = places_of(view);
    for (size_t i = 0; i < places.size(); ++i) {
      const int64_t at = program.buffers[view.buffer].offset + places[i] * size_of(view.type);
      const double actual = get(&after[at], view.type);
      if (!close(actual, expected[o][i], view.type, floor + (earlier.empty() ? 0 : earlier[i]))) {
        return fmt::format("{}: element {} of output {} is {}, not {}", test.name, i, o, actual,
                           expected[o][i]);
      }
      std::memcpy(&after[at], &before[at], size_of(view.type));
    }
  }
  const auto stray = std::mismatch(after.begin(), after.end(), before.begin()).first;
  if (stray == after.end()) return "";
  return fmt::format("{}: byte {} is in no output but was written", test.name,
                     stray - after.begin());
}

}  // namespace weft::test
