// Gather and ScatterAdd, a row at a time.
#include "kernels/cpu/kernels.h"
#include "kernels/cpu/patch.h"

namespace weft::kernels::cpu {
namespace {

// A view [group, row, width].
struct Rows {
  Rows(const Site& site, const View& of) : view(of), data(site.address(of)) {}

  Patch at(int64_t group, int64_t row) const {
    const int64_t offset = group * view.strides[0] + row * view.strides[1];
    return {data + offset * size_of(view.type), view.type, 1, view.extents[2], 0, view.strides[2]};
  }

  View view;
  std::byte* data;
};

// The row of the table that each index names, which may lie outside it.
auto rows_named(const Site& site, const View& view, int64_t first) {
  return
      [first, data = site.data<int32_t>(view), strides = view.strides](int64_t group, int64_t i) {
        return data[group * strides[0] + i * strides[1]] - first;
      };
}

}  // namespace

Tasks tasks_of(const Gather& gather, const Call& call, const Site& site) {
  const Loops& loops = site.processor.loops;
  const Rows table(site, call.inputs[0]), out(site, call.outputs[0]);
  const auto row_of = rows_named(site, call.inputs[1], gather.first);
  const int64_t n = out.view.extents[1], width = out.view.extents[2];
  const int64_t picks = out.view.extents[0] * n;
  const auto run = [=, &loops](const Worker& worker) {
    const Range mine = share(picks, worker);
    for (int64_t pick = mine.begin; pick < mine.end; ++pick) {
      const int64_t group = pick / n, i = pick % n, row = row_of(group, i);
      if (row >= 0 && row < table.view.extents[1]) {
        load(loops, table.at(group, row), worker.space);
      } else {
        loops.fill(worker.space, 0, width);
      }
      store(loops, worker.space, out.at(group, i));
    }
  };
  return {{workers_for(site, picks, picks * width), width, run}};
}

// Each worker owns some rows of the table and takes their updates in order, so sums do not depend
// on the number of workers.
Tasks tasks_of(const ScatterAdd& scatter, const Call& call, const Site& site) {
  const Loops& loops = site.processor.loops;
  const Rows updates(site, call.inputs[0]), table(site, call.outputs[0]);
  const auto row_of = rows_named(site, call.inputs[1], scatter.first);
  const int64_t groups = table.view.extents[0], rows = table.view.extents[1];
  const int64_t n = updates.view.extents[1], width = table.view.extents[2];
  const auto run = [=, &loops](const Worker& worker) {
    const Range mine = share(groups * rows, worker);
    float *update = worker.space, *sum = update + round_up(width, kLine);
    for (int64_t group = mine.begin / rows; group * rows < mine.end; ++group) {
      for (int64_t i = 0; i < n; ++i) {
        const int64_t row = row_of(group, i), place = group * rows + row;
        if (row < 0 || row >= rows || place < mine.begin || place >= mine.end) continue;
        load(loops, updates.at(group, i), update);
        load(loops, table.at(group, row), sum);
        loops.accumulate(sum, 0, update, 0, 1, width);
        store(loops, sum, table.at(group, row));
      }
    }
  };
  Tasks tasks;
  if (!scatter.addend) {
    tasks = tasks_of(Map{constant_expr(0)}, {{}, {}, call.outputs}, site);
  } else if (call.inputs[2] != call.outputs[0]) {
    tasks = tasks_of(Map{identity_expr()}, {{}, {call.inputs[2]}, call.outputs}, site);
  }
  tasks.push_back(
      {workers_for(site, groups * rows, updates.view.elements()), 2 * round_up(width, kLine), run});
  return tasks;
}

}  // namespace weft::kernels::cpu
