// Times the CPU kernels on the shapes of the small models, whole and as two ranks have them.
// The number that ends a name is the number of threads.
#include <benchmark/benchmark.h>

#include "kernels/random.h"
#include "runtime/device/cpu/cpu_device.h"
#include "tests/kernels/attention_cases.h"

namespace weft::test {
namespace {

using namespace kernels;
using enum DType;

// A layer's three products: forward, the input's gradient and the weight's. `left` fills the first
// operand of each.
void add_dense(Cases& cases, const std::string& model, int64_t rows, int64_t in, int64_t out,
               const Fill& left = {}) {
  const std::string name = fmt::format("{}/gemm/{}/", model, label({rows, in, out}));
  const Placing flipped{{0, 2, 1}};
  Builder(cases, name + "forward", Gemm{.bias = true})
      .in(f32, {1, rows, in}, left)
      .in(f32, {1, in, out})
      .in(f32, {out})
      .out(f32, {1, rows, out});
  Builder(cases, name + "input", Gemm{})
      .in(f32, {1, rows, out}, left)
      .in(f32, {1, out, in}, flipped, {})
      .out(f32, {1, rows, in});
  Builder(cases, name + "weight", Gemm{})
      .in(f32, {1, in, rows}, flipped, left)
      .in(f32, {1, rows, out})
      .out(f32, {1, in, out});
  Builder(cases, fmt::format("{}/bias_gradient/{}", model, label({rows, in, out})),
          Reduce{identity_expr(), Reduction::sum, 1})
      .in(f32, {out, rows}, {{1, 0}}, {})
      .out(f32, {out});
}

void add_lenet(Cases& cases, int64_t batch) {
  for (const Extents& x : {Extents{batch, 28, 28, 1}, {batch, 12, 12, 20}}) {
    const int64_t side = x[1] - 4, filters = x[3] == 1 ? 20 : 50;
    const Extents w{5, 5, x[3], filters}, y{batch, side, side, filters};
    const Extents pooled{batch, side / 2, side / 2, filters};
    const std::string name = "lenet/convolution/" + label(x);
    const Fill after_pooling{.zeros = 0.75};
    using enum Convolution::Pass;
    Builder(cases, name + "/forward", Convolution{forward, {5}, {5}, true})
        .in(f32, x)
        .in(f32, w)
        .in(f32, {filters})
        .out(f32, y);
    Builder(cases, name + "/weight", Convolution{filter_gradient, {5}, {5}})
        .in(f32, x)
        .in(f32, y, after_pooling)
        .out(f32, w);
    if (x[3] > 1) {
      Builder(cases, name + "/input", Convolution{input_gradient, {5}, {5}})
          .in(f32, y, after_pooling)
          .in(f32, w)
          .out(f32, x);
    }
    Builder(cases, "lenet/pool/" + label(y), Pool{Pool::Pass::max, {2, 2}, {2, 2}})
        .in(f32, y)
        .out(f32, pooled)
        .out(i32, pooled);
    Builder(cases, "lenet/pool_gradient/" + label(y),
            Pool{Pool::Pass::max_gradient, {2, 2}, {2, 2}})
        .in(f32, pooled)
        .in(i32, pooled, {0, 4})
        .out(f32, y);
    Builder(cases, "lenet/bias_gradient/" + label(y), Reduce{identity_expr(), Reduction::sum, 1})
        .in(f32, {filters, batch * side * side}, {{1, 0}}, {})
        .out(f32, {filters});
  }
  add_dense(cases, "lenet", batch, 800, 500);
  add_dense(cases, "lenet", batch, 500, 10);
}

// Of llama-mini in training, and of SmolLM2 when it generates a token with a full cache.
void add_llama(Cases& cases) {
  const Attention causal{.scale = 0.18F, .causal = true};
  add_passes(
      cases,
      {.name = "llama-mini", .kernel = causal, .q = {16, 8, 128, 32}, .keys = 128, .group = 2});
  add_passes(cases, {.name = "smollm2/one_query",
                     .kernel = {.scale = 0.125F},
                     .q = {1, 9, 1, 64},
                     .keys = 8192,
                     .group = 3,
                     .placing = row_major(4)});
  cases.pop_back();  // Its gradient.
}

void add_gpt(Cases& cases, int64_t batch) {
  const int64_t rows = batch * 128;
  for (int64_t out : {256, 768, 1024}) add_dense(cases, "gpt-mini", rows, 256, out);
  add_dense(cases, "gpt-mini", rows, 1024, 256);
  const Extents q{batch, 8, 128, 32}, x{rows, 256}, wide{rows, 1024};
  add_passes(cases,
             {.name = "gpt-mini/" + label(q), .kernel = {{}, 0.18F, true}, .q = q, .keys = 128});
  Builder(cases, "gpt-mini/layer_norm/" + label(x), LayerNorm{1e-5F})
      .in(f32, x)
      .in(f32, {256})
      .in(f32, {256})
      .out(f32, x)
      .out(f32, {rows})
      .out(f32, {rows});
  Builder(cases, "gpt-mini/layer_norm_gradient/" + label(x), LayerNormGradient{})
      .in(f32, x)
      .in(f32, x)
      .in(f32, {256})
      .in(f32, {rows})
      .in(f32, {rows})
      .out(f32, x)
      .out(f32, {256})
      .out(f32, {256});
  Builder(cases, "gpt-mini/gelu/" + label(wide), Map{{{{Fn::input}, {Fn::gelu_tanh}}, {1}}})
      .in(f32, wide)
      .out(f32, wide);
  const Expr slope{{{Fn::input}, {Fn::input, {1}}, {Fn::gelu_tanh_slope}, {Fn::mul, {1, 2}}}, {3}};
  Builder(cases, "gpt-mini/gelu_gradient/" + label(wide), Map{slope})
      .in(f32, wide)
      .in(f32, wide)
      .out(f32, wide);
  Builder(cases, "gpt-mini/log_sum_exp/" + label(x),
          Reduce{identity_expr(), Reduction::log_sum_exp, 1})
      .in(f32, x)
      .out(f32, {rows});
}

void add_optimizers(Cases& cases) {
  const auto number = [](float value) { return Term{Fn::constant, {}, value}; };
  // Of weight, gradient and the moments.
  const Expr sgd{{{Fn::input, {0}},
                  {Fn::input, {1}},
                  {Fn::input, {2}},
                  number(0.9F),
                  number(1e-3F),
                  {Fn::mul, {2, 3}},
                  {Fn::add, {5, 1}},
                  {Fn::mul, {6, 4}},
                  {Fn::sub, {0, 7}}},
                 {8, 6}};
  const Extents mlp{5824522}, gpt{3257856};
  Builder(cases, "mlp/sgd", Map{sgd})
      .in(f32, mlp)
      .in(f32, mlp)
      .in(f32, mlp)
      .out_in_place(0)
      .out_in_place(2);
  const Expr adamw{{{Fn::input, {0}},
                    {Fn::input, {1}},
                    {Fn::input, {2}},
                    {Fn::input, {3}},
                    number(0.9F),
                    number(0.1F),
                    {Fn::mul, {2, 4}},
                    {Fn::mul, {1, 5}},
                    {Fn::add, {6, 7}},
                    {Fn::mul, {3, 4}},
                    {Fn::mul, {1, 7}},
                    {Fn::add, {9, 10}},
                    {Fn::sqrt, {11}},
                    {Fn::add, {12, 5}},
                    {Fn::div, {8, 13}},
                    {Fn::mul, {14, 5}},
                    {Fn::mul, {0, 4}},
                    {Fn::sub, {16, 15}}},
                   {17, 8, 11}};
  Builder(cases, "gpt-mini/adamw", Map{adamw})
      .in(f32, gpt)
      .in(f32, gpt)
      .in(f32, gpt)
      .in(f32, gpt, {0, 1})
      .out_in_place(0)
      .out_in_place(2)
      .out_in_place(3);
}

Cases model_cases() {
  Cases cases;
  for (int64_t ranks : {1, 2}) {
    add_lenet(cases, 64 / ranks);
    add_dense(cases, "mlp", 256 / ranks, 784, 2048);
    add_dense(cases, "mlp", 256 / ranks, 2048, 2048);
    add_dense(cases, "mlp-after-relu", 256 / ranks, 2048, 2048, {.zeros = 0.5});
    add_dense(cases, "mlp-mostly-zeros", 256 / ranks, 2048, 2048, {.zeros = 0.7});
    add_dense(cases, "mlp", 256 / ranks, 2048, 10);
    add_gpt(cases, 16 / ranks);
  }
  add_llama(cases);
  add_optimizers(cases);
  return cases;
}

// Of matrix products and convolutions; 0 for other calls.
double operations_of(const Call& call) {
  const auto first = static_cast<double>(call.inputs[0].elements());
  if (std::holds_alternative<Gemm>(call.kernel)) return 2 * first * call.inputs[1].extents[2];
  const auto* convolution = std::get_if<Convolution>(&call.kernel);
  if (convolution == nullptr) return 0;
  using enum Convolution::Pass;
  const View& w = convolution->pass == filter_gradient ? call.outputs[0] : call.inputs[1];
  const View& y = convolution->pass == forward ? call.outputs[0]
                                               : call.inputs[convolution->pass == filter_gradient];
  return 2.0 * y.elements() * w.elements() / w.extents[3];
}

void time_case(benchmark::State& state, Cluster* cluster, const KernelCase& test) {
  const auto device = make_cpu_device(*cluster, static_cast<int>(state.range(0)));
  Program program;
  int64_t end = 0;
  for (const KernelCase::Memory& memory : test.buffers) {
    program.buffers.push_back({Region::state, 4 * memory.elements, end});
    end += (4 * memory.elements / kBufferAlignment + 1) * kBufferAlignment;
  }
  program.instructions.push_back({test.call});
  device->reserve(end, 0);
  for (size_t b = 0; b < test.buffers.size(); ++b) {
    const auto& [type, elements, fill] = test.buffers[b];
    std::vector<float> values(elements);
    for (int64_t i = 0; i < elements; ++i) {
      values[i] =
          i < 1009 ? fill.low + (fill.high - fill.low) * random_uniform(b, i) : values[i - 1009];
    }
    for (int64_t i = 0; fill.zeros > 0 && i < elements; ++i) {
      if (random_uniform(~b, i) < fill.zeros) values[i] = 0;
    }
    const std::vector<int32_t> whole(values.begin(), type == i32 ? values.end() : values.begin());
    device->write_state(program.buffers[b].offset, type == i32 ? std::as_bytes(std::span(whole))
                                                               : std::as_bytes(std::span(values)));
  }
  const auto executable = device->load(program, false);
  double least = 1e9;
  while (state.KeepRunning()) {
    executable->launch();
    least = std::min(least, executable->finish().seconds);
  }
  // On a shared machine the fastest run says the most.
  state.counters["least_us"] = 1e6 * least;
  if (const double operations = operations_of(test.call); operations > 0) {
    state.counters["best_gflops"] = operations / least / 1e9;
  }
}

}  // namespace
}  // namespace weft::test

int main(int argc, char** argv) {
  benchmark::Initialize(&argc, argv);
  if (benchmark::ReportUnrecognizedArguments(argc, argv)) return 2;
  weft::Cluster cluster;
  for (const weft::test::KernelCase& test : weft::test::model_cases()) {
    benchmark::RegisterBenchmark(test.name.c_str(), weft::test::time_case, &cluster, test)
        ->Arg(1)
        ->Arg(2)
        ->UseRealTime()
        ->Unit(benchmark::kMicrosecond);
  }
  benchmark::RunSpecifiedBenchmarks();
}
