// Pool, Scan, LayerNorm, its gradient and CrossEntropy: kernels whose images or rows the workers
// share out.
#include <utility>

#include "kernels/cpu/kernels.h"
#include "kernels/operands.h"

namespace weft::kernels::cpu {
namespace {

NormRows norm_rows_of(const NormOperands& views, const Site& site) {
  const auto data = [&](const View* view) { return view == nullptr ? nullptr : site.data(*view); };
  return {.rows = views.x->extents[0],
          .width = views.x->extents[1],
          .x = data(views.x),
          .gain = data(views.gain),
          .bias = data(views.bias),
          .dy = data(views.dy),
          .addend = data(views.addend),
          .y = data(views.y),
          .mean = data(views.mean),
          .scale = data(views.scale),
          .dx = data(views.dx),
          .dgain = data(views.dgain),
          .dbias = data(views.dbias),
          .sums = data(views.sums)};
}

NormRows rows_for(const Worker& worker, NormRows rows) {
  const Range mine = share(rows.rows, worker);
  const auto skip = [&](int64_t each, auto*&... data) {
    ((data += data == nullptr ? 0 : mine.begin * each), ...);
  };
  skip(rows.width, rows.x, rows.dy, rows.addend, rows.y, rows.dx);
  skip(1, rows.mean, rows.scale);
  rows.rows = mine.size();
  return rows;
}

}  // namespace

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
  NormRows all = norm_rows_of(NormOperands(call), site);
  all.epsilon = norm.epsilon;
  const auto run = [=, &loops](const Worker& worker) { loops.layer_norm(rows_for(worker, all)); };
  return {{workers_for(site, all.rows, all.rows * all.width), 0, run}};
}

// Each worker sums the columns of its rows in its own space, and further tasks add those up.
Tasks tasks_of(const LayerNormGradient& /*norm*/, const Call& call, const Site& site) {
  const Loops& loops = site.processor.loops;
  const NormRows all = norm_rows_of(NormOperands(call), site);
  const int64_t padded = round_up(all.width, kLine), totals = std::ssize(call.outputs) - 1;
  const auto run = [=, &loops](const Worker& worker) {
    NormRows mine = rows_for(worker, all);
    loops.fill(worker.space, 0, totals * padded);
    float* next = worker.space;
    for (float** total : {&mine.dgain, &mine.dbias, &mine.sums}) {
      if (*total != nullptr) *total = std::exchange(next, next + padded);
    }
    loops.layer_norm_gradient(mine);
  };
  const int workers = workers_for(site, all.rows, all.rows * all.width);
  Tasks tasks = {{workers, totals * padded, run}};
  for (int64_t t = 0; t < totals; ++t) {
    tasks.push_back(
        sum_of_spaces(site, workers, t * padded, site.data(call.outputs[t + 1]), all.width));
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
