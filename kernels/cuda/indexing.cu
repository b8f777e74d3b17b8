// Gather and Scan.

#include "kernels/cuda/lookup.cuh"

namespace weft::kernels::cuda {
namespace {

__global__ void gather_rows(const Lookup p) {
  Index group = thread_in_grid();
  const Index col = split(group, p.packs()) * kPack, left = p.values.extents[2] - col;
  const Index i = split(group, p.values.extents[1]);
  if (group >= p.values.extents[0]) return;
  const Index row = p.row(group, i);
  Pack x = {};
  if (row >= 0) p.table.array.load(p.table.at(group, row, col), left, x, p.table.strides[2]);
  p.values.array.store(p.values.at(group, i, col), left, x, p.values.strides[2]);
}

struct Scanning {
  Cube x, y;
  bool reverse;
};

__global__ void running_sum(const Scanning p) {
  Index outer = thread_in_grid();
  if (outer >= p.x.extents[0] * p.x.extents[2]) return;
  const Index inner = split(outer, p.x.extents[2]);
  const Index n = p.x.extents[1];
  float sum = 0;
  for (Index step = 0; step < n; ++step) {
    const Index i = p.reverse ? n - 1 - step : step;
    sum += p.x.array.get(p.x.at(outer, i, inner));
    p.y.array.set(p.y.at(outer, i, inner), sum);
  }
}

}  // namespace

void prepare_gather(LaunchList& list, const Step& step) {
  const Call& call = step.call;
  const Lookup p = lookup_of(list, call.inputs[0], call.outputs[0], call.inputs[1],
                             std::get<Gather>(call.kernel).first);
  launch_each(list, gather_rows, call.inputs[1].elements() * p.packs(), p);
}

void prepare_scan(LaunchList& list, const Step& step) {
  const Scanning p{cube_of(list, step.call.inputs[0]), cube_of(list, step.call.outputs[0]),
                   std::get<Scan>(step.call.kernel).reverse};
  launch_each(list, running_sum, p.x.extents[0] * p.x.extents[2], p);
}

}  // namespace weft::kernels::cuda
