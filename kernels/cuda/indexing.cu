// Gather, ScatterAdd and Scan.

#include "kernels/cuda/launch.cuh"

namespace weft::kernels::cuda {
namespace {

struct Lookup {
  Cube table;
  Cube values;  // [group, n, width]
  const int* index;
  Index index_strides[2];
  Index first;
  int owner_bits;  // ScatterAdd deals the rows out to this power of two of blocks.

  // The row that position `i` names, or -1 if it is outside the table.
  __device__ __forceinline__ Index row(Index group, Index i) const {
    const Index named = index[group * index_strides[0] + i * index_strides[1]] - first;
    return named >= 0 && named < table.extents[1] ? named : -1;
  }
};

Lookup lookup_of(const Plan& plan, const View& table, const View& values, const View& index,
                 int64_t first) {
  return {cube_of(plan, table),
          cube_of(plan, values),
          pointer_to<int>(plan, index),
          {index.strides[0], index.strides[1]},
          first};
}

__global__ void gather_rows(const Lookup p) {
  Index group = thread_in_grid();
  if (group >= p.values.elements()) return;
  const Index col = split(group, p.values.extents[2]);
  const Index i = split(group, p.values.extents[1]);
  const Index row = p.row(group, i);
  p.values.array.set(p.values.at(group, i, col),
                     row < 0 ? 0 : p.table.array.get(p.table.at(group, row, col)));
}

constexpr int kOwnedRows = 16;
constexpr int kRound = 4096;  // How many positions a block sifts at a time.

// A block owns some rows, and each of its threads one column of them. It sifts out the positions
// that name its rows and adds their updates in order, so the sum needs no atomics. Its rows lie far
// apart, since a vocabulary's frequent words lie close together.
template <class Update>
__global__ void scatter_rows(const Lookup p) {
  __shared__ float sums[kOwnedRows][kBlockThreads];
  __shared__ unsigned masks[kRound / 32];
  __shared__ unsigned short positions[kRound];
  __shared__ unsigned char slots[kRound];
  const int thread = static_cast<int>(threadIdx.x);
  const Index owners = Index{1} << p.owner_bits;
  const Index n = p.values.extents[1], width = p.table.extents[2];
  Index group = blockIdx.x;
  const Index owner = split(group, owners);
  const Index col =
      split(group, (width + kBlockThreads - 1) / kBlockThreads) * kBlockThreads + thread;
  for (auto& sum : sums) sum[thread] = 0;

  for (Index first = 0; first < n; first += kRound) {
    const int turns =
        static_cast<int>(smaller<Index>(n - first + kBlockThreads - 1, kRound)) / kBlockThreads;
    for (int turn = 0; turn < turns; ++turn) {
      const int position = turn * kBlockThreads + thread;
      const Index row = first + position < n ? p.row(group, first + position) : -1;
      const unsigned mask = __ballot_sync(kWholeWarp, row >= 0 && (row & (owners - 1)) == owner);
      if (thread % 32 == 0) masks[position / 32] = mask;
    }
    __syncthreads();
    const int words = turns * kBlockThreads / 32;
    int found = 0, before = 0;
    for (int word = 0; word < words; ++word) {
      if (word == thread) before = found;
      found += __popc(masks[word]);
    }
    for (unsigned mask = thread < words ? masks[thread] : 0; mask != 0; mask &= mask - 1) {
      const int position = thread * 32 + __ffs(static_cast<int>(mask)) - 1;
      positions[before] = static_cast<unsigned short>(position);
      slots[before++] = static_cast<unsigned char>(p.row(group, first + position) >> p.owner_bits);
    }
    __syncthreads();
    const auto* updates = static_cast<const Update*>(p.values.array.data);
    for (int done = 0; done < found && col < width; done += kPack) {
      Pack x;  // Loaded together, or a frequent row would wait for memory once per update.
#pragma unroll
      for (int j = 0; j < kPack; ++j) {
        const Index i = first + positions[smaller(done + j, found - 1)];
        x[j] = widen(updates[p.values.at(group, i, col)]);
      }
#pragma unroll
      for (int j = 0; j < kPack; ++j) {
        if (done + j < found) sums[slots[done + j]][thread] += x[j];
      }
    }
  }
  for (int slot = 0; slot < kOwnedRows && col < width; ++slot) {
    const Index row = slot * owners + owner;
    if (row < p.table.extents[1])
      p.table.array.set(p.table.at(group, row, col), sums[slot][thread]);
  }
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

void plan_kernel(Plan& plan, const Call& call, const Gather& gather) {
  const Lookup p = lookup_of(plan, call.inputs[0], call.outputs[0], call.inputs[1], gather.first);
  launch_each(plan, gather_rows, p.values.elements(), p);
}

void plan_kernel(Plan& plan, const Call& call, const ScatterAdd& scatter) {
  Lookup p = lookup_of(plan, call.outputs[0], call.inputs[0], call.inputs[1], scatter.first);
  const Index* extents = p.table.extents;
  while ((Index{kOwnedRows} << p.owner_bits) < extents[1]) ++p.owner_bits;
  launch(plan, call.inputs[0].type == DType::bf16 ? scatter_rows<Bf16> : scatter_rows<float>,
         (extents[0] * divide_up(extents[2], kBlockThreads)) << p.owner_bits, kBlockThreads, p);
}

void plan_kernel(Plan& plan, const Call& call, const Scan& scan) {
  const Scanning p{cube_of(plan, call.inputs[0]), cube_of(plan, call.outputs[0]), scan.reverse};
  launch_each(plan, running_sum, p.x.extents[0] * p.x.extents[2], p);
}

}  // namespace weft::kernels::cuda
