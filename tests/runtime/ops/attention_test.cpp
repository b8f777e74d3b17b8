// What attention's options mean, and what they cost. cases.cpp checks gradients and layouts.
#include <gmock/gmock.h>

#include <cmath>

#include "kernels/work.h"
#include "runtime/compile/launches.h"
#include "runtime/engine/programs.h"
#include "runtime/ops/gradients.h"
#include "runtime/ops/ops.h"
#include "runtime/train/session.h"
#include "tests/support/support.h"

namespace weft::test {
namespace {

using testing::FloatNear;
using testing::HasSubstr;
using testing::Pointwise;

using Adjust = std::function<void(const Scope&, Attending&)>;

// All products of queries and keys are 1, and key j of key head h has the value 100 h + j + 1. So
// without a bias a query gives the mean of the values that it sees.
std::vector<float> means_seen(const Shape& rows, int64_t key_heads, int64_t keys, int64_t depth,
                              const Adjust& adjust) {
  Session session({.device = "cpu", .threads = 1});
  const Routine routine = session.define([&](const Scope& scope) {
    const Dim heads{"heads", key_heads}, key{"key_position", keys}, head_dim{"head_dim", depth};
    const Shape of_keys =
        rows.without({"position"}).replace("heads", {heads}) + Shape{key, head_dim};
    const Tensor v = broadcast(range(scope, heads) * 100 + range(scope, key) + 1, of_keys);
    Attending how;
    adjust(scope, how);
    const Tensor y = attention(scope, constant(scope, rows + Shape{head_dim}, 1),
                               constant(scope, of_keys, 1.0F / static_cast<float>(depth)), v, how);
    return Outputs{{"y", max(y, {"head_dim"})}};
  });
  return session.run(routine, {}).at("y");
}

// A depth above 128 takes the plain form.
void expect_means(const Shape& rows, int64_t key_heads, int64_t keys, const Adjust& adjust,
                  const std::vector<float>& expected) {
  for (const int64_t depth : {16, 130}) {
    EXPECT_THAT(means_seen(rows, key_heads, keys, depth, adjust),
                Pointwise(FloatNear(1e-4), expected))
        << "depth " << depth;
  }
}

Tensor as_i32(Tensor x) { return cast(x, DType::i32); }

TEST(Attention, GivesNeighbouringHeadsTheSameKeys) {
  expect_means({{"heads", 6}, {"position", 1}}, 2, 3, [](const Scope&, Attending&) {},
               {2, 2, 2, 102, 102, 102});
}

TEST(Attention, CountsAQuerysOwnKeyInItsWindow) {
  const auto windowed = [](const Scope&, Attending& how) { how = {.causal = true, .window = 3}; };
  expect_means({{"heads", 1}, {"position", 5}}, 1, 5, windowed, {1, 1.5, 2, 3, 4});
}

TEST(Attention, PassesOverPaddingAndGivesZerosForNothingElse) {
  const auto padded = [](const Scope& scope, Attending& how) {
    how.lengths = as_i32(range(scope, {"batch", 3}) * 3);
  };
  expect_means({{"heads", 1}, {"batch", 3}, {"position", 1}}, 1, 4, padded, {0, 2, 2.5});
}

TEST(Attention, StaysWithinDocuments) {
  const auto packed = [](const Scope& scope, Attending& how) {
    const Tensor place = range(scope, {"position", 5});
    scope.set_positions(as_i32(place - greater(place, 1) * 2));
    how.causal = true;
  };
  expect_means({{"heads", 1}, {"position", 5}}, 1, 5, packed, {1, 1.5, 3, 3.5, 4});
}

TEST(Attention, StartsAtTheOffsetWhileGenerating) {
  for (const int64_t window : {0, 2}) {
    const auto generating = [&](const Scope& scope, Attending& how) {
      scope.graph().tracing.offset = as_i32(constant(scope, {}, 3));
      how = {.causal = true, .window = window};
    };
    expect_means({{"heads", 1}, {"position", 2}}, 1, 9, generating,
                 window == 0 ? std::vector{2.5F, 3.0F} : std::vector{3.5F, 4.5F});
  }
}

TEST(Attention, AddsTheBiasAfterTheScale) {
  const auto biased = [](const Scope& scope, Attending& how) {
    how = {.scale = 5, .bias = range(scope, {"key_position", 2}) * std::log(3.0)};
  };
  expect_means({{"heads", 1}, {"position", 1}}, 1, 2, biased, {1.75});
}

TEST(Attention, RefusesWhatMakesNoSense) {
  const auto error_with = [](int64_t key_heads, const Adjust& adjust) {
    return error_of([&] { means_seen({{"heads", 4}, {"position", 2}}, key_heads, 3, 8, adjust); });
  };
  EXPECT_THAT(error_with(3, [](const Scope&, Attending&) {}), HasSubstr("is no multiple of"));
  EXPECT_THAT(error_with(2, [](const Scope&, Attending& how) { how.window = 2; }),
              HasSubstr("a window needs causal attention"));
  EXPECT_THAT(error_with(2,
                         [](const Scope& s, Attending& how) {
                           how.bias = range(s, {"heads", 2});
                         }),
              HasSubstr("the bias is [heads:2], and may have only dimensions of [heads:4, "));
  EXPECT_THAT(
      error_with(2, [](const Scope& s, Attending& how) { how.lengths = constant(s, {}, 1); }),
      HasSubstr("`lengths` is f32"));
}

// One rank's program for attention and its gradient in bf16 on GPUs, at the sizes of Llama 3 8B.
Program llama_attention(int ranks, int rank, int64_t window = 0) {
  const Target target{Rules(Mesh(Shape{{"model", ranks}}), {{"", "heads", 0}}), rank,
                      kernels::Backend::cuda};
  Graph graph({.training = true, .compute_type = DType::bf16, .fusing_rules = target.rules});
  const Scope scope(graph);
  const auto operand = [&](const char* name, const char* positions, int64_t heads) {
    return cast(state(scope, name, {{positions, 8192}, {"heads", heads}, {"head_dim", 128}}),
                DType::bf16);
  };
  const Tensors qkv = {operand("q", "position", 32), operand("k", "key_position", 8),
                       operand("v", "key_position", 8)};
  const Tensor y = attention(scope, qkv[0], qkv[1], qkv[2], {.causal = true, .window = window});
  const Tensors slopes = gradients(sum(square(y), y.shape().names()), qkv);
  for (size_t i = 0; i < slopes.size(); ++i) {
    assign(state(scope, "slope" + std::to_string(i), slopes[i].shape()), slopes[i]);
  }
  Programs programs(target);
  programs.add(graph);
  return programs[0].program;
}

std::vector<kernels::Call> attention_calls(const Program& program) {
  std::vector<kernels::Call> calls;
  for (const Instruction& instruction : program.instructions) {
    const auto* call = std::get_if<kernels::Call>(&instruction.work);
    if (call != nullptr && std::holds_alternative<kernels::Attention>(call->kernel))
      calls.push_back(*call);
  }
  return calls;
}

TEST(Attention, NeedsNoCollectiveAndNoCopyWhereRanksDivideTheKeyHeads) {
  const Program program = llama_attention(4, 3);
  for (const Instruction& instruction : program.instructions) {
    EXPECT_TRUE(std::holds_alternative<kernels::Call>(instruction.work)) << instruction.origin;
  }
  for (const LaunchGroup& group : launches_of(program, kernels::Backend::cuda)) {
    EXPECT_NE(group.kind, Launch::Kind::copy) << group.origin;
  }
  EXPECT_EQ(attention_calls(program).at(0).inputs[1].extents[1], 2);
}

TEST(Attention, HoldsOneKeyHeadWithMoreRanksThanKeyHeads) {
  for (const int rank : {0, 15}) {
    const kernels::Call call = attention_calls(llama_attention(16, rank)).at(0);
    EXPECT_EQ(call.inputs[0].extents[1], 2);
    EXPECT_EQ(call.inputs[1].extents[1], 1);
  }
}

TEST(Attention, IsChargedOnlyForItsWindow) {
  const double scores = 8192.0 * 1000 - 1000.0 * 999 / 2;
  const kernels::Call call = attention_calls(llama_attention(1, 0, 1000)).at(0);
  EXPECT_EQ(kernels::work_of(call).flops, 4 * 32 * 128 * scores);
}

}  // namespace
}  // namespace weft::test
