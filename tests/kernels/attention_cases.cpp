#include "tests/kernels/attention_cases.h"

#include <limits>

namespace weft::test {
namespace {

using namespace kernels;
using enum DType;

void add_unmasked(Cases& cases) {
  // batch, heads, queries, keys, depth, first query
  const std::vector<Extents> sizes{{1, 1, 1, 1, 1, 0},      {2, 3, 7, 7, 5, 0},
                                   {1, 2, 128, 128, 32, 0}, {1, 1, 70, 150, 64, 80},
                                   {2, 1, 1, 45, 16, 20},   {1, 1, 33, 67, 128, 3},
                                   {1, 2, 0, 5, 8, 5},      {1, 1, 150, 9, 20, 0}};
  for (const Extents& s : sizes) {
    for (int variant = 0; variant < 5; ++variant) {
      const float dropout = variant == 2 || variant == 4 ? 0.25F : 0;
      const bool causal = variant != 1 && variant != 4;
      add_passes(cases, {.name = fmt::format("{}_{}", label(s), variant),
                         .kernel = {{}, 0.4F, causal, causal ? s[5] : 0, dropout, 77},
                         .type = variant < 3 ? f32 : bf16,
                         .q = {s[0], s[1], s[2], s[4]},
                         .keys = s[3],
                         .placing = {{0, 2 - variant % 2, 1 + variant % 2, 3},
                                     variant == 2 ? 3 : 0,
                                     variant == 2}});
    }
  }
}

// At sizes that span several tiles of each back end.
std::vector<AttentionCase> masked_cases() {
  constexpr double kHidden = -std::numeric_limits<double>::infinity();
  const Attention all{.scale = 0.3F}, causal{.scale = 0.3F, .causal = true};
  const auto windowed = [](int64_t window, int64_t first_query, float dropout = 0) {
    return Attention{{}, 0.3F, true, first_query, dropout, 9, window};
  };
  return {
      {.name = "groups", .kernel = causal, .q = {2, 6, 70, 16}, .keys = 70, .group = 3},
      {.name = "one_key_head", .kernel = all, .q = {1, 2, 40, 128}, .keys = 72, .group = 2},
      {.name = "groups_without_queries",
       .kernel = causal,
       .q = {1, 4, 0, 8},
       .keys = 5,
       .group = 2},
      {.name = "window", .kernel = windowed(70, 0), .q = {1, 2, 290, 16}, .keys = 290, .group = 2},
      {.name = "window_of_one", .kernel = windowed(1, 3), .q = {1, 1, 40, 8}, .keys = 50},
      {.name = "window_past_the_keys", .kernel = windowed(9, 60), .q = {1, 1, 140, 8}, .keys = 100},
      {.name = "window_with_dropout",
       .kernel = windowed(45, 100, 0.25F),
       .q = {1, 2, 70, 72},
       .keys = 190,
       .group = 2},
      {.name = "lengths",
       .kernel = all,
       .q = {4, 1, 40, 16},
       .keys = 140,
       .ends = {{4, 1}, {.cycle = {77, 0, 500, 1}}}},
      {.name = "documents",
       .kernel = causal,
       .q = {2, 2, 210, 16},
       .keys = 210,
       .group = 2,
       .starts = {{2, 210}, document_starts({5, 131, 1, 73})}},
      {.name = "deep_documents",
       .kernel = windowed(60, 0),
       .q = {1, 1, 150, 128},
       .keys = 150,
       .starts = {{1, 150}, document_starts({40, 110})},
       .ends = {{1, 1}, {.cycle = {70}}}},
      {.name = "any_ranges",
       .kernel = all,
       .q = {2, 1, 70, 8},
       .keys = 150,
       .starts = {{2, 70}, {-20, 160}},
       .ends = {{1, 70}, {-5, 200}}},
      {.name = "one_query",
       .kernel = all,
       .q = {3, 9, 1, 64},
       .keys = 200,
       .group = 3,
       .placing = row_major(4),
       .starts = {{3, 1}, {.cycle = {-3, 41, 9}}},
       .ends = {{3, 1}, {.cycle = {131, 200, 9}}}},
      {.name = "few_queries",
       .kernel = windowed(50, 90),
       .q = {1, 4, 3, 32},
       .keys = 99,
       .group = 2},
      {.name = "bias_of_heads",
       .kernel = all,
       .q = {2, 2, 70, 16},
       .keys = 88,
       .bias = {1, 2, 70, 88}},
      {.name = "bias_of_keys",
       .kernel = windowed(50, 0, 0.25F),
       .q = {2, 2, 75, 8},
       .keys = 75,
       .group = 2,
       .ends = {{2, 1}, {.cycle = {75, 40}}},
       .bias = {2, 1, 1, 75}},
      {.name = "whole_bias",
       .kernel = causal,
       .q = {2, 2, 40, 72},
       .keys = 40,
       .bias = {2, 2, 40, 40}},
      {.name = "bias_that_hides",
       .kernel = causal,
       .q = {1, 2, 35, 8},
       .keys = 35,
       .bias = {1, 1, 35, 35},
       .bias_fill = {.cycle = {kHidden, 1, kHidden, -0.5}}},
  };
}

}  // namespace

void add_passes(Cases& cases, const AttentionCase& test) {
  using enum Attention::Pass;
  const Extents& q = test.q;
  const Extents k{q[0], q[1] / test.group, test.keys, q[3]}, rows{q[0], q[1], q[2]};
  const DType type = test.type;
  const Placing& p = test.placing;
  Attention kernel = test.kernel;
  kernel.starts = !test.starts.extents.empty();
  kernel.ends = !test.ends.extents.empty();
  kernel.bias = !test.bias.empty();
  for (const Attention::Pass pass : {forward, gradient, bias_gradient}) {
    if (pass == bias_gradient && !kernel.bias) break;
    kernel.pass = pass;
    Builder b(cases, fmt::format("attention/{}_{}", test.name, static_cast<int>(pass)), kernel);
    b.in(type, q, p, {-2, 2}).in(type, k, p, {}).in(type, k, p, {});
    if (pass != forward) b.in(type, q, p, {}).in(f32, rows).in(type, q, p, {});
    if (kernel.starts) b.in(i32, test.starts.extents, test.starts.fill);
    if (kernel.ends) b.in(i32, test.ends.extents, test.ends.fill);
    if (kernel.bias) b.in(type, test.bias, test.bias_fill);
    if (kernel.dropout > 0) {
      b.counter({q[0], q[1], q[2], test.keys}, {int64_t{1} << 35, 40000, 200, 1}, 16);
      b.in(i32, {}, {1, 1000});
    }
    if (pass == forward) b.out(type, q, p).out(f32, rows);
    if (pass == gradient) b.out(type, q, p).out(type, k, p).out(type, k, p);
    if (pass == bias_gradient) b.out(f32, test.bias);
  }
}

Fill document_starts(const std::vector<int64_t>& lengths) {
  Fill fill;
  for (const int64_t length : lengths) {
    fill.cycle.insert(fill.cycle.end(), length, static_cast<double>(fill.cycle.size()));
  }
  return fill;
}

Cases attention_cases() {
  Cases cases;
  add_unmasked(cases);
  for (const DType type : {f32, bf16}) {
    for (AttentionCase& test : masked_cases()) {
      test.type = type;
      test.name += fmt::format("_{}", name_of(type));
      add_passes(cases, test);
    }
  }
  return cases;
}

Cases skipping_cases() {
  // The queries see keys in [256, 384) at most, and all other keys and values are NaN.
  constexpr int64_t kKeys = 640, kDepth = 16;
  Fill poisoned;
  for (int64_t i = 0; i < kKeys * kDepth; ++i) {
    const bool seen = i / kDepth >= 256 && i / kDepth < 384;
    poisoned.cycle.push_back(seen ? static_cast<double>(i * 37 % 101) / 50 - 1
                                  : std::numeric_limits<double>::quiet_NaN());
  }
  const Attention windowed{.scale = 0.3F, .causal = true, .first_query = 300, .window = 40};
  const AttentionCase::Bounds starts{{1, 1}, {.cycle = {260}}}, ends{{1, 1}, {.cycle = {380}}};
  Cases cases;
  for (const DType type : {f32, bf16}) {
    for (const int64_t queries : {1, 80}) {
      AttentionCase test{.type = type, .q = {1, 2, queries, kDepth}, .keys = kKeys, .group = 2};
      test.name = fmt::format("window_{}_{}", name_of(type), queries);
      test.kernel = windowed;
      add_passes(cases, test);
      test.name = fmt::format("range_{}_{}", name_of(type), queries);
      test.kernel = {.scale = 0.3F};
      test.starts = starts;
      test.ends = ends;
      add_passes(cases, test);
    }
  }
  for (KernelCase& test : cases) test.buffers[1].fill = test.buffers[2].fill = poisoned;
  return cases;
}

}  // namespace weft::test
