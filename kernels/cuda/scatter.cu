// The kernels of ScatterAdd; steps/sorting.h has the plan. A place numbers the positions of all
// groups, and a key is the row that a position names.

#include "kernels/cuda/lookup.cuh"
#include "kernels/cuda/steps/sorting.h"

namespace weft::kernels::cuda {
namespace {

struct Scattering {
  Lookup lookup;
  const int *keys, *places;  // As sorted so far; null before the first pass.
  int *next_keys, *next_places;
  int* counts;
  float* carries;
  Index positions, chunk;
  int shift;  // Of the digit at hand.

  __device__ __forceinline__ int place(Index i) const {
    return places != nullptr ? places[i] : static_cast<int>(i);
  }
  __device__ __forceinline__ int key(Index i) const {
    if (keys != nullptr) return keys[i];
    const Index within = split(i, lookup.values.extents[1]), row = lookup.row(i, within);
    return static_cast<int>(row < 0 ? lookup.table.extents[1] : row);
  }
};

// Thread d of a block looks after digit d: it calls visit(key, place) for each position of the
// block's chunk that has that digit, in order.
template <class Visit>
__device__ __forceinline__ void for_each_of_digit(const Scattering& p, Visit visit) {
  __shared__ int keys[kDigits], places[kDigits];
  const Index begin = blockIdx.x * p.chunk, end = smaller(begin + p.chunk, p.positions);
  for (Index first = begin; first < end; first += kDigits) {
    const int count = static_cast<int>(smaller<Index>(end - first, kDigits));
    if (static_cast<int>(threadIdx.x) < count) {
      keys[threadIdx.x] = p.key(first + threadIdx.x);
      places[threadIdx.x] = p.place(first + threadIdx.x);
    }
    __syncthreads();
#pragma unroll 8
    for (int i = 0; i < count; ++i) {
      if (static_cast<unsigned>(keys[i] >> p.shift) % kDigits == threadIdx.x)
        visit(keys[i], places[i]);
    }
    __syncthreads();
  }
}

__global__ void count_digits(const Scattering p) {
  int count = 0;
  for_each_of_digit(p, [&](int, int) { ++count; });
  p.counts[blockIdx.x * kDigits + threadIdx.x] = count;
}

// A position goes after all with a smaller digit, and after those with its own that came before it.
__global__ void deal_digits(const Scattering p) {
  __shared__ int totals[kDigits];
  int total = 0, next = 0;
#pragma unroll 16
  for (unsigned chunk = 0; chunk < gridDim.x; ++chunk) {
    const int count = p.counts[chunk * kDigits + threadIdx.x];
    total += count;
    next += chunk < blockIdx.x ? count : 0;
  }
  totals[threadIdx.x] = total;
  __syncthreads();
  for (unsigned digit = 0; digit < threadIdx.x; ++digit) next += totals[digit];
  for_each_of_digit(p, [&](int key, int place) {
    p.next_keys[next] = key;
    p.next_places[next++] = place;
  });
}

// A sorted position, and the row of the table that it adds to.
struct Entry {
  Index group, within;
  int row;

  __device__ __forceinline__ Entry() {}
  __device__ __forceinline__ Entry(const Scattering& p, Index i)
      : group(p.places[i]), row(p.keys[i]) {
    within = split(group, p.lookup.values.extents[1]);
  }
  __device__ __forceinline__ bool joins(const Entry& other) const {
    return row == other.row && group == other.group;
  }
};

// One thread's pack of columns, in one span of the sorted positions.
struct Strand {
  __device__ __forceinline__ explicit Strand(const Scattering& of) : p(of), span(thread_in_grid()) {
    col = split(span, p.lookup.packs()) * kPack;
    left = p.lookup.table.extents[2] - col;
  }
  __device__ __forceinline__ Index begin() const { return span * kSpan; }
  // Whether the span at `first` starts in the middle of a run.
  __device__ __forceinline__ bool carries(Index first) const {
    return first > 0 && first < p.positions && Entry(p, first).joins(Entry(p, first - 1));
  }
  __device__ __forceinline__ float* carry(Index of_span) const {
    return p.carries + of_span * p.lookup.packs() * kPack + col;
  }
  __device__ __forceinline__ void add_to_table(const Entry& entry, const Pack& sum) const {
    const Cube& table = p.lookup.table;
    if (entry.row == table.extents[1]) return;
    const Index at = table.at(entry.group, entry.row, col);
    Pack x;
    table.array.load(at, left, x, table.strides[2]);
#pragma unroll
    for (int j = 0; j < kPack; ++j) x[j] += sum[j];
    table.array.store(at, left, x, table.strides[2]);
  }

  const Scattering& p;
  Index span, col, left;
};

// A run that begins in the span goes to the table. The end of one that began earlier is carried.
__global__ void add_runs(const __grid_constant__ Scattering p) {
  const Strand own(p);
  if (own.begin() >= p.positions) return;
  const Index end = smaller<Index>(own.begin() + kSpan, p.positions);
  const Cube& updates = p.lookup.values;
  bool carrying = own.carries(own.begin());
  Entry entry(p, own.begin());
  Pack sum = {};
  for (Index i = own.begin(); i < end; ++i) {
    const Entry next(p, smaller(i + 1, end - 1));
    Pack x;
    updates.array.load(updates.at(entry.group, entry.within, own.col), own.left, x,
                       updates.strides[2]);
#pragma unroll
    for (int j = 0; j < kPack; ++j) sum[j] += x[j];
    if (i + 1 == end || !next.joins(entry)) {
      carrying ? store_aligned(own.carry(own.span), sum) : own.add_to_table(entry, sum);
      carrying = false;
#pragma unroll
      for (float& element : sum) element = 0;
    }
    entry = next;
  }
}

// The first span that carries for a run adds up all that do.
__global__ void add_carries(const __grid_constant__ Scattering p) {
  const Strand own(p);
  if (!own.carries(own.begin())) return;
  const Entry entry(p, own.begin());
  const Index earlier = own.begin() - kSpan;
  if (own.carries(earlier) && Entry(p, earlier).joins(entry)) return;
  Index last = own.span;  // The last span that starts within the run, found by bisection.
  for (Index beyond = (p.positions + kSpan - 1) / kSpan; beyond - last > 1;) {
    const Index middle = (last + beyond) / 2;
    (Entry(p, middle * kSpan).joins(entry) ? last : beyond) = middle;
  }
  Pack sum = {};
#pragma unroll 4
  for (Index span = own.span; span <= last; ++span) {
    Pack x;
    load_aligned(own.carry(span), x);
#pragma unroll
    for (int j = 0; j < kPack; ++j) sum[j] += x[j];
  }
  own.add_to_table(entry, sum);
}

}  // namespace

void prepare_scatter(LaunchList& list, const Step& step) {
  const Call& call = step.call;
  Scratch scratch(call);
  const SortingScratch room = sorting_scratch(call, scratch);
  Scattering p{lookup_of(list, call.outputs[0], call.inputs[0], call.inputs[1],
                         std::get<ScatterAdd>(call.kernel).first)};
  p.counts = pointer_to<int>(list, room.counts);
  p.carries = pointer_to<float>(list, room.carries);
  p.positions = call.inputs[1].elements();
  p.chunk = room.chunk;
  p.shift = 8 * step.digit;
  const auto half = [&](const View& both, int pass) {
    return pointer_to<int>(list, both) + pass % 2 * p.positions;
  };
  const bool sorts = step.routine == Routine::count_digits || step.routine == Routine::deal_digits;
  const int passes_done = sorts ? step.digit : room.digits;
  if (passes_done > 0) {
    p.keys = half(room.keys, passes_done - 1);
    p.places = half(room.places, passes_done - 1);
  }
  p.next_keys = half(room.keys, passes_done);
  p.next_places = half(room.places, passes_done);
  if (sorts) {
    return launch(list, step.routine == Routine::count_digits ? count_digits : deal_digits,
                  room.counts.extents[0], kDigits, p);
  }
  launch_each(list, step.routine == Routine::add_runs ? add_runs : add_carries,
              room.carries.extents[0] * p.lookup.packs(), p);
}

}  // namespace weft::kernels::cuda
