// The CPU kernels that skip zeros: that they do, and that the results are the same.
#include <bit>
#include <cmath>

#include "kernels/cpu/task.h"
#include "kernels/random.h"
#include "tests/kernels/on_cpu.h"

namespace weft::test {
namespace {

using namespace kernels;
using enum DType;

struct Tally {
  int64_t dense_tiles = 0;
  int64_t marked = 0, rows = 0;  // Of the sparse tiles.
};

// Runs a call with tiles that count in place of multiplying. Operands are ones, and zeros as often
// as the case says.
Tally tally_of(const KernelCase& test) {
  static Tally tally;
  tally = {};
  cpu::Processor processor = cpu::this_processor();
  for (auto& tiles : processor.loops.tile) {
    std::ranges::fill(tiles, [](const cpu::Tile&) { ++tally.dense_tiles; });
  }
  std::ranges::fill(processor.loops.sparse_tile, [](const cpu::SparseTile& tile) {
    tally.rows += tile.rows;
    for (int64_t i = 0; i < tile.rows; ++i) tally.marked += std::popcount(tile.nonzero[i]);
  });

  std::vector<std::vector<float>> buffers;
  for (const KernelCase::Memory& memory : test.buffers) {
    std::vector<float>& values = buffers.emplace_back(memory.elements);
    for (size_t i = 0; i < values.size(); ++i)
      values[i] = random_uniform(1, i) < memory.fill.zeros ? 0 : 1;
  }
  Call call = test.call;
  call.scratch = static_cast<int>(buffers.size());
  buffers.emplace_back(scratch_bytes(call, Backend::cpu) / sizeof(float));
  cpu::Site site{processor, 1};
  for (auto& values : buffers) site.buffers.push_back(reinterpret_cast<std::byte*>(values.data()));
  for (const cpu::Task& task : cpu::prepare(call, site)) {
    std::vector<float> space(task.space);
    // The task that sums the workers' spaces needs none of its own, and has no tiles.
    if (task.space > 0) task.run({.space = space.data()});
  }
  return tally;
}

// For cases with at least 70% zeros.
void expect_skipping(const Cases& cases) {
  on_each_set([&] {
    for (const KernelCase& test : cases) {
      const Tally tally = tally_of(test);
      EXPECT_EQ(tally.dense_tiles, 0) << test.name;
      EXPECT_LT(tally.marked, 0.35 * cpu::kSparseDepth * tally.rows) << test.name;
    }
  });
}

// Both gradients of a convolution of x with `filters` square windows.
void add_gradients(Cases& cases, const Extents& x, int64_t filters, Sweep sweep, const Fill& of_dy,
                   const Fill& of_other = {}) {
  using enum Convolution::Pass;
  const auto out = [&](int d) {
    return (x[d] + 2 * sweep.padding - sweep.size) / sweep.stride + 1;
  };
  const Extents w{sweep.size, sweep.size, x[3], filters}, y{x[0], out(1), out(2), filters};
  Builder(cases, label(x) + "/input", Convolution{input_gradient, sweep, sweep})
      .in(f32, y, of_dy)
      .in(f32, w, of_other)
      .out(f32, x);
  Builder(cases, label(x) + "/filter", Convolution{filter_gradient, sweep, sweep})
      .in(f32, x, of_other)
      .in(f32, y, of_dy)
      .out(f32, w);
}

TEST(SparseKernels, LeaveOperandsWithFewZerosToTheDenseOnes) {
  Cases cases;
  Builder(cases, "gemm", Gemm{})
      .in(f32, {1, 64, 128}, {.zeros = 0.2})
      .in(f32, {1, 128, 128})
      .out(f32, {1, 64, 128});
  add_gradients(cases, {2, 12, 12, 20}, 50, {5}, {.zeros = 0.2});
  for (const KernelCase& test : cases) {
    const Tally tally = tally_of(test);
    const bool by_eigen = cpu::this_processor().loops.is_portable && test.name == "gemm";
    EXPECT_EQ(tally.dense_tiles > 0, !by_eigen) << test.name;
    EXPECT_EQ(tally.rows, 0) << test.name;
  }
}

// The sizes give panels of many widths, several blocks of rows and of steps, and ragged edges.
TEST(SparseGemm, MatchesTheReference) {
  const std::vector<Extents> sizes{{1, 32, 64, 128},  {2, 45, 130, 203}, {1, 270, 65, 131},
                                   {1, 33, 70, 2101}, {1, 64, 191, 150}, {3, 37, 127, 185},
                                   {1, 32, 1200, 129}};
  Cases cases;
  int turn = 0;
  for (const Extents& s : sizes) {
    for (int flips = 0; flips < 4; ++flips, ++turn) {
      const int a = flips % 2, b = flips / 2;
      const Gemm gemm{turn % 3 == 0, turn % 5 < 2, turn % 7 < 3};
      const Extents result{s[0], s[1], s[3]};
      Builder call(cases, fmt::format("{}/{}", label(s), flips), gemm);
      call.in(f32, {s[0], s[1], s[2]}, {{0, 1 + a, 2 - a}, 3, 1}, {.zeros = 0.7 + turn % 7 * 0.05})
          .in(f32, {s[0], s[2], s[3]}, {{0, 1 + b, 2 - b}, 5, 2}, {});
      if (gemm.bias) call.in(f32, {s[3]});
      if (gemm.addend) call.in(f32, result);
      const bool in_place = gemm.addend && a == 0;
      in_place ? call.out_in_place(gemm.bias ? 3 : 2) : call.out(f32, result);
    }
  }
  expect_skipping(cases);
  check_everywhere(cases, {1, 3});
}

TEST(SparseConvolution, MatchesTheReference) {
  const Fill sparse{.zeros = 0.75};
  Cases cases;
  add_gradients(cases, {5, 12, 11, 20}, 50, {5}, sparse);        // A block ends inside an image.
  add_gradients(cases, {3, 11, 10, 45}, 67, {3, 2, 1}, sparse);  // Two panels to a window's row.
  add_gradients(cases, {2, 36, 33, 97}, 48, {1}, sparse);        // More pixels than a block.
  add_gradients(cases, {1, 9, 8, 96}, 1170, {1}, sparse);        // More filters than a block.
  add_gradients(cases, {4, 13, 13, 50}, 49, {2, 3}, sparse);     // Pixels that no window covers.
  expect_skipping(cases);
  check_everywhere(cases, {1, 3});
}

TEST(SparseKernels, HandOnWhatIsNotFiniteEvenTimesZero) {
  Cases cases;
  for (const double bad : {NAN, INFINITY}) {
    std::vector<double> few(9001, 0.5);
    few[4100] = bad;
    Builder(cases, "in b", Gemm{})
        .in(f32, {1, 40, 100}, {.zeros = 0.7})
        .in(f32, {1, 100, 300}, {.cycle = few})
        .out(f32, {1, 40, 300});
    Builder(cases, "in a", Gemm{})
        .in(f32, {1, 400, 100}, {.cycle = few, .zeros = 0.7})
        .in(f32, {1, 100, 130})
        .out(f32, {1, 400, 130});
    add_gradients(cases, {2, 12, 12, 20}, 50, {5}, {.zeros = 0.75}, {.cycle = few});
    add_gradients(cases, {2, 12, 12, 20}, 50, {5}, {.cycle = few, .zeros = 0.75});
  }
  expect_skipping(cases);
  check_everywhere(cases, {1});
}

}  // namespace
}  // namespace weft::test
