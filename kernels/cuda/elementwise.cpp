// Map and Reduce: orders a call's loops for the memory system and launches its generated kernel.

#include <bit>
#include <cstring>
#include <numeric>

#include "kernels/cuda/libraries.h"
#include "kernels/cuda/plan.h"
#include "kernels/cuda/source.h"

namespace weft::kernels::cuda {
namespace {

// About as many threads as a large GPU holds at once.
constexpr int64_t kResidentThreads = 1 << 18;

template <class T>
void append(std::vector<Index>& words, const T& value) {
  words.resize(words.size() + sizeof(T) / sizeof(Index));
  std::memcpy(words.data() + words.size() - sizeof(T) / sizeof(Index), &value, sizeof(T));
}

void launch(Plan& plan, const Expr& expr, const Signature& signature, dim3 grid,
            std::vector<Index> arguments) {
  cudaKernel_t kernel = plan.libraries.generated.get(source_of(expr, signature));
  plan.launches.emplace_back([=, words = std::move(arguments)](cudaStream_t stream) mutable {
    void* argument = words.data();
    check(cudaLaunchKernel(static_cast<const void*>(kernel), grid, kBlockThreads, &argument, 0,
                           stream),
          "launching a generated kernel");
  });
}

Index start_of(const Plan& plan, const View& view) {
  return view.is_counter() ? view.offset : reinterpret_cast<Index>(plan.address(view));
}

int64_t power_of_two(int64_t least) {
  return static_cast<int64_t>(std::bit_ceil<uint64_t>(std::max<int64_t>(least, 1)));
}

Signature signature_of(Loop loop, Reduction reduction, std::span<const View> inputs,
                       std::span<const View> outputs, int inner) {
  Signature signature{loop, reduction};
  for (const View& view : inputs) {
    signature.inputs.push_back(
        {view.is_counter() ? DType::i32 : view.type, view.is_counter(), view.strides[inner] == 0});
  }
  for (const View& view : outputs) signature.outputs.push_back(view.type);
  return signature;
}

// Whether every view that is dense along `inner` starts each of its lines on 16 bytes.
bool is_aligned(std::span<const View> views, int inner) {
  return std::all_of(views.begin(), views.end(), [&](const View& view) {
    if (view.is_counter() || view.strides[inner] != 1) return true;
    int64_t starts = view.offset;
    for (int d = 0; d < view.rank(); ++d) starts |= d == inner ? 0 : view.strides[d];
    return starts * size_of(view.type) % 16 == 0;
  });
}

// Sorts dimensions [begin, end) of all views by the strides of views[leader], widest first.
void sort_loops(std::vector<View>& views, size_t leader, int begin, int end) {
  std::vector<int> order(views[0].rank());
  std::iota(order.begin(), order.end(), 0);
  const Extents strides = views[leader].strides;
  std::stable_sort(order.begin() + begin, order.begin() + end,
                   [&](int a, int b) { return strides[a] > strides[b]; });
  for (View& view : views) {
    const View old = view;
    for (size_t d = 0; d < order.size(); ++d) {
      view.extents[d] = old.extents[order[d]];
      view.strides[d] = old.strides[order[d]];
    }
  }
}

// As collapse(), but at least one loop is left after the boundary.
int merge_loops(std::vector<View>& views, int boundary) {
  std::vector<View*> pointers(views.size());
  std::transform(views.begin(), views.end(), pointers.begin(), [](View& view) { return &view; });
  boundary = collapse(pointers, boundary);
  if (views[0].rank() > boundary) return boundary;
  for (View& view : views) {
    view.extents.push_back(1);
    view.strides.push_back(0);
  }
  return boundary;
}

Nest nest_of(const std::vector<View>& views, int inner, int kept) {
  const Extents& extents = views[0].extents;
  Nest nest{.rank = views[0].rank(), .inner = inner, .length = extents[inner], .kept = kept};
  std::copy(extents.begin(), extents.end(), nest.extents);
  nest.aligned = is_aligned(views, inner);
  const int64_t packs = divide_up(nest.length, kPack);
  nest.lanes = nest.aligned != 0 ? 1 : std::min<int64_t>(power_of_two(packs), 32);
  nest.extents[inner] = round_up(packs, nest.lanes);
  nest.kept_count = nest.rest_count = 1;
  for (int d = 0; d < nest.rank; ++d) {
    (d < kept ? nest.kept_count : nest.rest_count) *= nest.extents[d];
  }
  return nest;
}

// `views` are the inputs and then the outputs.
void launch_nest(Plan& plan, const Expr& expr, Loop loop, Reduction reduction,
                 std::span<const View> views, const Nest& nest, dim3 grid) {
  std::vector<Index> words;
  append(words, nest);
  for (const View& view : views) {
    Operand operand{start_of(plan, view)};
    for (int d = 0; d < view.rank(); ++d) {
      operand.strides[d] = view.strides[d] * (view.is_counter() ? 1 : size_of(view.type));
    }
    append(words, operand);
  }
  for (Index literal : literals_of(expr)) words.push_back(literal);
  const size_t inputs = views.size() - expr.results.size();
  launch(plan, expr,
         signature_of(loop, reduction, views.first(inputs), views.subspan(inputs),
                      static_cast<int>(nest.inner)),
         grid, std::move(words));
}

// One launch takes all segments of one signature, up to its capacity. Returns the number of blocks.
int64_t launch_segments(Plan& plan, const Expr& expr, Loop loop, std::span<const View> inputs,
                        std::span<const View> outputs, int count, int64_t rounds, View partials) {
  const size_t ins = inputs.size() / count;
  const size_t outs = outputs.size() / count;
  std::vector<Signature> signatures;
  std::vector<std::vector<std::vector<View>>> segments;  // By signature.
  for (int s = 0; s < count; ++s) {
    const std::span its_inputs = inputs.subspan(s * ins, ins);
    const std::span its_outputs = outputs.subspan(s * outs, outs);
    std::vector<View> views(its_inputs.begin(), its_inputs.end());
    views.insert(views.end(), its_outputs.begin(), its_outputs.end());
    if (views[0].elements() == 0) continue;
    const Signature signature = signature_of(loop, Reduction::sum, its_inputs, its_outputs, 0);
    const size_t kind =
        std::find(signatures.begin(), signatures.end(), signature) - signatures.begin();
    if (kind == signatures.size()) {
      signatures.push_back(signature);
      segments.emplace_back();
    }
    segments[kind].push_back(std::move(views));
  }

  const std::vector<Index> literals = literals_of(expr);
  const size_t capacity = segment_capacity(ins + outs, literals.size());
  int64_t all_blocks = 0;
  for (size_t kind = 0; kind < signatures.size(); ++kind) {
    for (size_t first = 0; first < segments[kind].size(); first += capacity) {
      const size_t taken = std::min(capacity, segments[kind].size() - first);
      std::vector<Index> words;
      append(words, SegmentsHead{static_cast<Index>(taken), rounds, start_of(plan, partials)});
      words.insert(words.end(), literals.begin(), literals.end());
      const size_t size =
          words.size() + capacity * (sizeof(SegmentHead) / sizeof(Index) + ins + outs);
      int64_t blocks = 0;
      for (const std::vector<View>& views : std::span(segments[kind]).subspan(first, taken)) {
        append(words, SegmentHead{blocks, views[0].elements(), is_aligned(views, 0)});
        for (const View& view : views) words.push_back(start_of(plan, view));
        blocks += divide_up(views[0].elements(), rounds * kBlockThreads * kPack);
      }
      words.resize(size);
      launch(plan, expr, signatures[kind], grid_of(blocks), std::move(words));
      partials.offset += blocks;
      all_blocks += blocks;
    }
  }
  return all_blocks;
}

// The input whose order in memory matters most: the one that spans the most of it.
size_t widest_input(std::span<const View> inputs) {
  const auto bytes = [](const View& view) {
    int64_t count = view.is_counter() ? 0 : size_of(view.type);
    for (int d = 0; d < view.rank(); ++d) count *= view.strides[d] == 0 ? 1 : view.extents[d];
    return count;
  };
  return std::max_element(inputs.begin(), inputs.end(),
                          [&](const View& a, const View& b) { return bytes(a) < bytes(b); }) -
         inputs.begin();
}

// A reduction that is too long for the blocks of its results is split over more blocks, as far as
// `partials` has room, and a second launch reduces what they found.
void reduce_nest(Plan& plan, const Expr& expr, Reduction reduction, std::vector<View> views,
                 View output, const View& partials) {
  const size_t leader = widest_input(views);
  const int rank = views[0].rank();
  int kept = output.rank();
  output.extents = views[0].extents;
  output.strides.resize(rank, 0);
  views.push_back(output);
  sort_loops(views, leader, 0, kept);
  sort_loops(views, leader, kept, rank);
  kept = merge_loops(views, kept);

  const int last = views[0].rank() - 1;
  const bool across = kept > 0 && views[leader].strides[kept - 1] == 1;
  Nest nest = nest_of(views, across ? kept - 1 : last, kept);
  const int64_t widest_team =
      kBlockThreads / (across ? std::min<int64_t>(power_of_two(nest.kept_count), 8) : 1);
  nest.team = std::min(power_of_two(divide_up(nest.rest_count, 4)), widest_team);
  const unsigned blocks = grid_of(divide_up(nest.kept_count, kBlockThreads / nest.team));

  View results = views.back();
  results.extents.resize(kept);
  results.strides.resize(kept);
  const int64_t splits = std::min({kResidentThreads / (int64_t{blocks} * kBlockThreads),
                                   static_cast<int64_t>(nest.rest_count / (nest.team * 4)),
                                   partials.elements() / results.elements()});
  const Loop loop = across ? Loop::reduce_across : Loop::reduce_along;
  if (splits < 2) return launch_nest(plan, expr, loop, reduction, views, nest, blocks);

  View found = dense_view(partials.buffer, DType::f32, results.extents, partials.offset);
  views.back() = found;
  views.back().extents = views[0].extents;
  views.back().strides.resize(last + 1, 0);
  const Index team = nest.team;
  nest = nest_of(views, static_cast<int>(nest.inner), kept);
  nest.team = team;
  nest.split_step = results.elements() * size_of(DType::f32);
  launch_nest(plan, expr, loop, reduction, views, nest,
              dim3(grid_of(divide_up(nest.kept_count, kBlockThreads / team)), splits));
  found.extents.push_back(splits);
  found.strides.push_back(results.elements());
  reduce_nest(plan, identity_expr(), reduction, {found}, results, View{.extents = {0}});
}

}  // namespace

void plan_kernel(Plan& plan, const Call& call, const Map& map) {
  if (map.segments > 1) {
    launch_segments(plan, map.expr, Loop::map_segments, call.inputs, call.outputs, map.segments, 1,
                    View{});
    return;
  }
  if (call.outputs[0].elements() == 0) return;
  std::vector<View> views = call.inputs;
  views.insert(views.end(), call.outputs.begin(), call.outputs.end());
  sort_loops(views, call.inputs.size(), 0, views[0].rank());
  merge_loops(views, 0);
  const int rank = views[0].rank();
  const Nest nest = nest_of(views, rank - 1, rank);
  launch_nest(plan, map.expr, Loop::map, Reduction::sum, views, nest,
              grid_of(divide_up(nest.kept_count, kBlockThreads)));
}

void plan_kernel(Plan& plan, const Call& call, const Reduce& reduce) {
  Scratch scratch(call);
  View partials = reduce_scratch(call, reduce, scratch);
  View output = call.outputs[0];
  if (reduce.segments == 1) {
    return reduce_nest(plan, reduce.expr, reduce.reduction, call.inputs, output, partials);
  }
  // Each segment wastes less than one block, and the scratch has one to spare for each.
  int64_t elements = 0;
  const size_t views = call.inputs.size() / reduce.segments;
  for (size_t i = 0; i < call.inputs.size(); i += views) elements += call.inputs[i].elements();
  const int64_t room = std::max<int64_t>(partials.elements() - reduce.segments, 1);
  const int64_t rounds = divide_up(elements, room * kBlockThreads * kPack);
  partials.extents[0] = launch_segments(plan, reduce.expr, Loop::reduce_segments, call.inputs, {},
                                        reduce.segments, rounds, partials);
  output.extents = output.strides = {};
  reduce_nest(plan, identity_expr(), Reduction::sum, {partials}, output, View{.extents = {0}});
}

}  // namespace weft::kernels::cuda
