// The kernel cases that are offered to cuDNN.
#pragma once

#include "kernels/cuda/steps/offers.h"
#include "tests/kernels/attention_cases.h"

namespace weft::test {

// Adds the three passes of a convolution, with the types that training gives them.
inline void add_convolution(Cases& cases, DType type, const kernels::Extents& x,
                            const kernels::Extents& y, kernels::Sweep rows, kernels::Sweep cols) {
  using kernels::Convolution;
  using enum Convolution::Pass;
  const kernels::Extents w{rows.size, cols.size, x[3], y[3]};
  const std::string name = fmt::format("{} {} ", name_of(type), label(x));
  Builder(cases, name + "forward", Convolution{forward, rows, cols, true})
      .in(type, x)
      .in(type, w)
      .in(type, {y[3]})
      .out(type, y);
  Builder(cases, name + "input", Convolution{input_gradient, rows, cols})
      .in(type, y)
      .in(type, w)
      .out(type, x);
  Builder(cases, name + "filter", Convolution{filter_gradient, rows, cols})
      .in(type, x)
      .in(type, y)
      .out(DType::f32, w);
}

// Adds the passes of attention that cuDNN is to take, in bf16 with gaps between the rows.
inline void add_attention(Cases& cases, AttentionCase test) {
  test.name += label(test.q);
  test.type = DType::bf16;
  test.placing = {{0, 2, 1, 3}, 8, 8};
  add_passes(cases, test);
  if (!test.bias.empty()) cases.pop_back();
}

inline void add_attention(Cases& cases, const kernels::Extents& q, int64_t keys, bool causal,
                          int64_t first_query = 0) {
  add_attention(cases, {.kernel = {{}, 0.3F, causal, first_query}, .q = q, .keys = keys});
}

// One case for each thing that cuDNN's attention does besides a causal mask.
inline void add_masked_attention(Cases& cases) {
  const kernels::Attention all{.scale = 0.3F}, causal{.scale = 0.3F, .causal = true};
  const kernels::Attention window{.scale = 0.3F, .causal = true, .first_query = 24, .window = 50};
  const kernels::Extents q{3, 4, 136, 32};
  add_attention(cases, {.name = "groups ", .kernel = causal, .q = q, .keys = 136, .group = 2});
  add_attention(cases, {.name = "window ", .kernel = window, .q = q, .keys = 160, .group = 4});
  add_attention(cases, {.name = "lengths ",
                        .kernel = causal,
                        .q = q,
                        .keys = 136,
                        .group = 2,
                        .ends = {{3, 1}, {.cycle = {0, 61, 200}}}});
  add_attention(cases,
                {.name = "bias ", .kernel = all, .q = q, .keys = 72, .bias = {1, 4, 136, 72}});
}

// Of the family "convolution" or "attention": those of the shared table, and some more.
inline Cases cudnn_cases(const std::string& family) {
  Cases cases = kernel_cases(family);
  std::erase_if(cases, [](const KernelCase& c) { return !kernels::cuda::cudnn::offer_of(c.call); });
  if (family == "attention") {
    add_attention(cases, {2, 3, 40, 24}, 50, false);
    add_attention(cases, {1, 2, 30, 64}, 140, true, 17);
    add_masked_attention(cases);
    return cases;
  }
  for (const DType type : {DType::f32, DType::bf16}) {
    add_convolution(cases, type, {2, 11, 8, 3}, {2, 6, 3, 17}, {3, 2, 1}, {2, 3, 0});
    // A rank's rows of a split image, with a halo on one side and padding on the other.
    add_convolution(cases, type, {3, 7, 9, 16}, {3, 6, 9, 8}, {3, 1, 1}, {3, 1, 1});
    add_convolution(cases, type, {1, 7, 9, 1}, {1, 6, 9, 2}, {3, 1, 0}, {3, 1, 1});
  }
  return cases;
}

}  // namespace weft::test
