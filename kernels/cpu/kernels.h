// How each kernel becomes tasks, and the arithmetic of sharing work out. But for Map, Reduce,
// Gather and ScatterAdd, these take only the calls that staging.h leaves.
#pragma once

#include <algorithm>

#include "kernels/cpu/task.h"

namespace weft::kernels::cpu {

Tasks tasks_of(const Map& map, const Call& call, const Site& site);
Tasks tasks_of(const Reduce& reduce, const Call& call, const Site& site);
Tasks tasks_of(const Gemm& gemm, const Call& call, const Site& site);
Tasks tasks_of(const Convolution& convolution, const Call& call, const Site& site);
Tasks tasks_of(const Pool& pool, const Call& call, const Site& site);
Tasks tasks_of(const Gather& gather, const Call& call, const Site& site);
Tasks tasks_of(const ScatterAdd& scatter, const Call& call, const Site& site);
Tasks tasks_of(const Scan& scan, const Call& call, const Site& site);
Tasks tasks_of(const LayerNorm& norm, const Call& call, const Site& site);
Tasks tasks_of(const LayerNormGradient& norm, const Call& call, const Site& site);
Tasks tasks_of(const Attention& attention, const Call& call, const Site& site);
Tasks tasks_of(const CrossEntropy& entropy, const Call& call, const Site& site);

// Sums the `count` floats that start the space of each of the last task's `workers`, from `offset`
// on, into `to`.
Task sum_of_spaces(const Site& site, int workers, int64_t offset, float* to, int64_t count);

inline int64_t divide_up(int64_t n, int64_t by) { return (n + by - 1) / by; }
inline int64_t round_up(int64_t n, int64_t to) { return divide_up(n, to) * to; }

// The least multiple of `unit` that cuts n into no more pieces than `limit` would.
inline int64_t even_piece(int64_t n, int64_t limit, int64_t unit = 1) {
  return n == 0 ? unit : round_up(divide_up(n, divide_up(n, limit)), unit);
}

struct Range {
  int64_t begin, end;
  int64_t size() const { return end - begin; }
};

// At most `size` from `begin` on, and nothing from `end` on.
inline Range piece(int64_t begin, int64_t size, int64_t end) {
  return {begin, std::min(begin + size, end)};
}

// Part `part` of [0, n), cut at multiples of `unit`.
inline Range share(int64_t n, int64_t part, int64_t parts, int64_t unit = 1) {
  const int64_t units = divide_up(n, unit);
  return {std::min(n, units * part / parts * unit), std::min(n, units * (part + 1) / parts * unit)};
}
inline Range share(int64_t n, const Worker& worker, int64_t unit = 1) {
  return share(n, worker.index, worker.count, unit);
}

// A multiply-add of a matrix product takes about this many times less than an element of a Map.
constexpr int64_t kProductsPerElement = 32;

// How many threads pay for `pieces` independent pieces that touch `elements` in all.
inline int workers_for(const Site& site, int64_t pieces, int64_t elements) {
  constexpr int64_t kElementsPerWorker = 8192;  // A few microseconds, like waking one.
  return std::clamp<int64_t>(std::min(pieces, elements / kElementsPerWorker), 1, site.threads);
}

}  // namespace weft::kernels::cpu
