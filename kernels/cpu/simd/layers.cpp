// The loops of pooling, layer norm and RMS norm.
#include "kernels/cpu/simd/math.h"

namespace weft::kernels::cpu::WEFT_ISA {
namespace {

// The places [begin, end) of a window that lie inside the input; place 0 is at index `origin`.
struct Reach {
  int64_t origin, begin, end;
};

WEFT_INLINE Reach reach_of(const Sweep& sweep, int64_t output, int64_t extent) {
  const int64_t origin = output * sweep.stride - sweep.padding;
  return {origin, origin < 0 ? -origin : 0, lesser(sweep.size, extent - origin)};
}

// Whether each input index lies in exactly one window, and each window inside the input.
bool tiles_exactly(const Sweep& sweep, int64_t outputs, int64_t extent) {
  return sweep.padding == 0 && sweep.size == sweep.stride && outputs * sweep.size == extent;
}

// A kSize other than 0 promises square windows of that size which tile the image exactly.
template <Pool::Pass pass, int kSize>
void pool_as(const PoolImage p) {
  using enum Pool::Pass;
  const int64_t channels = p.channels, window_cols = kSize > 0 ? kSize : p.pool.cols.size;
  const auto area = static_cast<float>(p.pool.rows.size * window_cols);
  if (kSize == 0 && (pass == max_gradient || pass == mean_gradient)) {
    __builtin_memset(p.large, 0, p.large_rows * p.large_cols * channels * sizeof(float));
  }
  auto* all_which = reinterpret_cast<float*>(p.which);
  for (int64_t row = 0, at = 0; row < p.small_rows; ++row) {
    const Reach rows =
        kSize > 0 ? Reach{row * kSize, 0, kSize} : reach_of(p.pool.rows, row, p.large_rows);
    for (int64_t col = 0; col < p.small_cols; ++col, at += channels) {
      const Reach cols =
          kSize > 0 ? Reach{col * kSize, 0, kSize} : reach_of(p.pool.cols, col, p.large_cols);
      each_vector(
          channels, [&](int64_t c, int64_t n) __attribute__((always_inline)) {
            Floats value = pass == max    ? splat(-kInfinity)
                           : pass == mean ? Floats{}
                                          : get(p.small + at + c, n);
            Ints which = pass == max_gradient
                             ? bits_of(get(all_which + at + c, n))
                             : Ints{} + static_cast<int>(rows.begin * window_cols + cols.begin);
            if (pass == mean_gradient) value /= area;
            _Pragma("GCC unroll 2") for (int64_t i = rows.begin; i < rows.end; ++i) {
              _Pragma("GCC unroll 2") for (int64_t j = cols.begin; j < cols.end; ++j) {
                float* x =
                    p.large + ((rows.origin + i) * p.large_cols + cols.origin + j) * channels + c;
                const Ints place = Ints{} + static_cast<int>(i * window_cols + j);
                if (pass == max) {
                  const Floats next = get(x, n);
                  which = next > value ? place : which;
                  value = WEFT_ISA::max(value, next);
                } else if (pass == mean) {
                  value += get(x, n);
                } else {
                  const Floats share = pass == mean_gradient ? value
                                       : which == place      ? value
                                                             : Floats{};
                  put(x, kSize > 0 ? share : get(x, n) + share, n);
                }
              }
            }
            if (pass == max) put(all_which + at + c, from_bits(which), n);
            if (pass == max || pass == mean)
              put(p.small + at + c, pass == max ? value : value / area, n);
          });
    }
  }
}

void pool(const PoolImage& p) {
  using enum Pool::Pass;
  const bool halves = p.pool.rows.size == 2 && p.pool.cols.size == 2 &&
                      tiles_exactly(p.pool.rows, p.small_rows, p.large_rows) &&
                      tiles_exactly(p.pool.cols, p.small_cols, p.large_cols);
  switch (p.pool.pass) {
    case max: return halves ? pool_as<max, 2>(p) : pool_as<max, 0>(p);
    case max_gradient: return halves ? pool_as<max_gradient, 2>(p) : pool_as<max_gradient, 0>(p);
    case mean: return pool_as<mean, 0>(p);
    case mean_gradient: return pool_as<mean_gradient, 0>(p);
  }
}

// Rows are worked on in cache, in several passes, so the next ones are fetched during one of them.
constexpr int64_t kFetchAhead = 1024;

template <bool kCentered>
void norm(const NormRows& rows) {
  const NormRows r = rows;
  const auto width = static_cast<float>(r.width);
  for (int64_t row = 0; row < r.rows; ++row) {
    const float* x = r.x + row * r.width;
    float* y = r.y + row * r.width;
    Floats total{}, squares{};
    float mean = 0;
    if (kCentered) {
      each_vector(r.width, [&](int64_t i, int64_t n) {
        __builtin_prefetch(x + i + kFetchAhead, 0, 2);
        total += get(x + i, n);
      });
      mean = r.mean[row] = sum_of(total) / width;
    }
    each_vector(r.width, [&](int64_t i, int64_t n) {
      if (!kCentered) __builtin_prefetch(x + i + kFetchAhead, 0, 2);
      __builtin_prefetch(y + i + kFetchAhead, 0, 2);
      const Floats centered = first_or(get(x + i, n) - mean, n, 0);
      squares = fma(centered, centered, squares);
    });
    const float scale = r.scale[row] = 1 / __builtin_sqrtf(sum_of(squares) / width + r.epsilon);
    each_vector(r.width, [&](int64_t i, int64_t n) {
      const Floats unit = (get(x + i, n) - mean) * scale, gain = get(r.gain + i, n);
      put(y + i, kCentered ? fma(unit, gain, get(r.bias + i, n)) : unit * gain, n);
    });
  }
}

template <bool kCentered>
void norm_gradient(const NormRows& rows) {
  const NormRows r = rows;
  const auto width = static_cast<float>(r.width);
  for (int64_t row = 0; row < r.rows; ++row) {
    const float *x = r.x + row * r.width, *dy = r.dy + row * r.width;
    const float* addend = r.addend == nullptr ? nullptr : r.addend + row * r.width;
    float* dx = r.dx + row * r.width;
    const float mean = kCentered ? r.mean[row] : 0, scale = r.scale[row];
    Floats shifts{}, stretches{};
    each_vector(r.width, [&](int64_t i, int64_t n) {
      __builtin_prefetch(x + i + kFetchAhead, 0, 2);
      __builtin_prefetch(dy + i + kFetchAhead, 0, 2);
      const Floats unit = (get(x + i, n) - mean) * scale, slope = get(dy + i, n);
      const Floats gained = slope * get(r.gain + i, n);
      shifts += gained;
      stretches = fma(gained, unit, stretches);
      if (r.dgain == nullptr) return;
      put(r.dgain + i, fma(slope, unit, get(r.dgain + i, n)), n);
      if (kCentered) put(r.dbias + i, slope + get(r.dbias + i, n), n);
    });
    const float shift = kCentered ? sum_of(shifts) / width : 0, stretch = sum_of(stretches) / width;
    each_vector(r.width, [&](int64_t i, int64_t n) {
      __builtin_prefetch(dx + i + kFetchAhead, 0, 2);
      const Floats unit = (get(x + i, n) - mean) * scale;
      Floats slope = scale * (get(dy + i, n) * get(r.gain + i, n) - shift - unit * stretch);
      if (addend != nullptr) {
        __builtin_prefetch(addend + i + kFetchAhead, 0, 2);
        slope += get(addend + i, n);
      }
      put(dx + i, slope, n);
      if (r.sums != nullptr) put(r.sums + i, slope + get(r.sums + i, n), n);
    });
  }
}

}  // namespace

void add_layers(Loops& loops) {
  loops.pool = pool;
  loops.layer_norm = [](const NormRows& r) { r.mean != nullptr ? norm<true>(r) : norm<false>(r); };
  loops.layer_norm_gradient = [](const NormRows& r) {
    r.mean != nullptr ? norm_gradient<true>(r) : norm_gradient<false>(r);
  };
}

}  // namespace weft::kernels::cpu::WEFT_ISA
