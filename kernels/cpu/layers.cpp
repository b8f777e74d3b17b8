// Pool, Scan, LayerNorm, its gradient and CrossEntropy: kernels whose images or rows the workers
// share out.
#include "kernels/cpu/kernels.h"

namespace weft::kernels::cpu {

Tasks tasks_of(const Pool& pool, const Call& call, const Site& site) {
  const Loops& loops = site.processor.loops;
  const bool forward = pool.pass == Pool::Pass::max || pool.pass == Pool::Pass::mean;
  const View& large = forward ? call.inputs[0] : call.outputs[0];
  const View& small = forward ? call.outputs[0] : call.inputs[0];
  const std::vector<View>& beside = forward ? call.outputs : call.inputs;
  const Extents &x = large.extents, &y = small.extents;
  const PoolImage first{pool,
                        x[1],
                        x[2],
                        y[1],
                        y[2],
                        x[3],
                        site.data(large),
                        site.data(small),
                        beside.size() > 1 ? site.data<int32_t>(beside[1]) : nullptr};
  const int64_t images = x[0], large_size = x[1] * x[2] * x[3], small_size = y[1] * y[2] * y[3];
  const auto run = [=, &loops](const Worker& worker) {
    const Range mine = share(images, worker);
    for (int64_t i = mine.begin; i < mine.end; ++i) {
      PoolImage image = first;
      image.large += i * large_size;
      image.small += i * small_size;
      if (image.which != nullptr) image.which += i * small_size;
      loops.pool(image);
    }
  };
  return {{workers_for(site, images, large.elements()), 0, run}};
}

Tasks tasks_of(const Scan& scan, const Call& call, const Site& site) {
  const Extents& extents = call.inputs[0].extents;
  const int64_t outer = extents[0], n = extents[1], inner = extents[2];
  const int64_t start = scan.reverse ? (n - 1) * inner : 0, step = scan.reverse ? -inner : inner;
  const float* x = site.data(call.inputs[0]);
  float* y = site.data(call.outputs[0]);
  const auto run = [=](const Worker& worker) {
    const Range mine = share(outer, worker);
    for (int64_t o = mine.begin; o < mine.end; ++o) {
      for (int64_t i = 0, at = o * n * inner + start; i < n; ++i, at += step) {
        for (int64_t j = at; j < at + inner; ++j) y[j] = i == 0 ? x[j] : x[j] + y[j - step];
      }
    }
  };
  return {{workers_for(site, outer, outer * n * inner), 0, run}};
}

Tasks tasks_of(const LayerNorm& norm, const Call& call, const Site& site) {
  const Loops& loops = site.processor.loops;
  const int64_t rows = call.inputs[0].extents[0], width = call.inputs[0].extents[1];
  const float *x = site.data(call.inputs[0]), *gain = site.data(call.inputs[1]);
  const float* bias = site.data(call.inputs[2]);
  float *y = site.data(call.outputs[0]), *mean = site.data(call.outputs[1]);
  float* scale = site.data(call.outputs[2]);
  const auto run = [=, &loops](const Worker& worker) {
    const auto [row, end] = share(rows, worker);
    loops.layer_norm({.rows = end - row,
                      .width = width,
                      .x = x + row * width,
                      .gain = gain,
                      .bias = bias,
                      .y = y + row * width,
                      .mean = mean + row,
                      .scale = scale + row,
                      .epsilon = norm.epsilon});
  };
  return {{workers_for(site, rows, rows * width), 0, run}};
}

Tasks tasks_of(const LayerNormGradient& norm, const Call& call, const Site& site) {
  const Loops& loops = site.processor.loops;
  const int64_t rows = call.inputs[0].extents[0], width = call.inputs[0].extents[1];
  const int64_t padded = round_up(width, kLine), totals = std::ssize(call.outputs) - 1;
  const float *dy = site.data(call.inputs[0]), *x = site.data(call.inputs[1]);
  const float* gain = site.data(call.inputs[2]);
  float *mean = site.data(call.inputs[3]), *scale = site.data(call.inputs[4]);
  const float* addend = norm.addend ? site.data(call.inputs[5]) : nullptr;
  float* dx = site.data(call.outputs[0]);
  const auto run = [=, &loops](const Worker& worker) {
    const auto [row, end] = share(rows, worker);
    loops.fill(worker.space, 0, totals * padded);
    loops.layer_norm_gradient({.rows = end - row,
                               .width = width,
                               .x = x + row * width,
                               .gain = gain,
                               .dy = dy + row * width,
                               .addend = norm.addend ? addend + row * width : nullptr,
                               .mean = mean + row,
                               .scale = scale + row,
                               .dx = dx + row * width,
                               .dgain = worker.space,
                               .dbias = worker.space + padded,
                               .sums = norm.sums ? worker.space + 2 * padded : nullptr});
  };
  const int workers = workers_for(site, rows, rows * width);
  Tasks tasks = {{workers, totals * padded, run}};
  for (int64_t t = 0; t < totals; ++t) {
    tasks.push_back(
        sum_of_spaces(site, workers, t * padded, site.data(call.outputs[t + 1]), width));
  }
  return tasks;
}

Tasks tasks_of(const CrossEntropy& /*entropy*/, const Call& call, const Site& site) {
  const Loops& loops = site.processor.loops;
  const View& view = call.inputs[0];
  const int64_t rows = view.extents[0], classes = view.extents[1], pitch = view.strides[0];
  const int32_t* labels = site.data<int32_t>(call.inputs[1]);
  const float* weights = site.data(call.inputs[2]);
  float *logits = site.data(view), *losses = site.data(call.outputs[0]);
  const auto run = [=, &loops](const Worker& worker) {
    const Range mine = share(rows, worker);
    for (int64_t row = mine.begin; row < mine.end; ++row) {
      float* x = logits + row * pitch;
      const bool named = labels[row] >= 0 && labels[row] < classes;
      const float picked = named ? x[labels[row]] : 0;
      losses[row] = loops.scaled_softmax(x, classes, weights[row]) - picked;
      if (named) x[labels[row]] -= weights[row];
    }
  };
  return {{workers_for(site, rows, rows * classes), 0, run}};
}

}  // namespace weft::kernels::cpu
