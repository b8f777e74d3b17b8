// Launches the generated kernels: lays out their arguments as nest.h and loops.cuh have them.

#include "kernels/cuda/libraries.h"
#include "kernels/cuda/source.h"
#include "kernels/cuda/steps/nests.h"
#include "kernels/cuda/steps/rows.h"

namespace weft::kernels::cuda {
namespace {

void launch(LaunchList& list, const Call& call, dim3 grid, int64_t threads,
            std::vector<Index> arguments) {
  cudaKernel_t kernel = list.libraries.generated.get(source_of(call));
  list.launches.emplace_back([=, words = std::move(arguments)](cudaStream_t stream) mutable {
    void* argument = words.data();
    check(cudaLaunchKernel(static_cast<const void*>(kernel), grid, threads, &argument, 0, stream),
          "launching a generated kernel");
  });
}

Index start_of(const LaunchList& list, const View& view) {
  return view.is_counter() ? view.offset : reinterpret_cast<Index>(list.address(view));
}

void launch_nest(LaunchList& list, const Step& step) {
  const NestLayout layout = nest_layout_of(step.call);
  std::vector<Index> words = geometry_of(layout);
  for (const View& view : layout.views) words.push_back(start_of(list, view));
  words.push_back(start_of(list, step.workspace));
  for (Index literal : literals_of(expr_of(step.call))) words.push_back(literal);
  launch(list, step.call, dim3(grid_of(layout.blocks), layout.nest.splits), kBlockThreads,
         std::move(words));
}

void launch_segments(LaunchList& list, const Step& step) {
  const SegmentLayout layout = segment_layout_of(step.call);
  const std::vector<Index> literals = literals_of(expr_of(step.call));
  std::vector<Index> words;
  append_words(words,
               SegmentsHead{std::ssize(layout.segments), layout.rounds,
                            start_of(list, step.workspace), start_of(list, step.call.outputs[0])});
  words.insert(words.end(), literals.begin(), literals.end());
  const auto views = static_cast<int>(layout.segments[0].size());
  const size_t size = words.size() + segment_capacity(views, static_cast<int>(literals.size())) *
                                         (sizeof(SegmentHead) / sizeof(Index) + views);
  for (size_t s = 0; s < layout.segments.size(); ++s) {
    const std::vector<View>& segment = layout.segments[s];
    append_words(
        words, SegmentHead{layout.first_blocks[s], segment[0].elements(), is_aligned(segment, 0)});
    for (const View& view : segment) words.push_back(start_of(list, view));
  }
  words.resize(size);
  launch(list, step.call, grid_of(layout.blocks), kBlockThreads, std::move(words));
}

}  // namespace

void prepare_formula(LaunchList& list, const Step& step) {
  segments_of(step.call) > 1 ? launch_segments(list, step) : launch_nest(list, step);
}

void prepare_rows(LaunchList& list, const Step& step) {
  const Call& call = step.call;
  const auto address = [&](const View& view) { return start_of(list, view); };
  RowArguments arguments{.shares = address(step.workspace),
                         .rows = call.inputs[0].extents[0],
                         .pitch = call.inputs[0].strides[0]};
  std::ranges::transform(call.inputs, arguments.inputs, address);
  std::ranges::transform(call.outputs, arguments.outputs, address);
  if (const auto* norm = std::get_if<LayerNorm>(&call.kernel))
    arguments.epsilon = std::bit_cast<uint32_t>(norm->epsilon);
  std::vector<Index> words;
  append_words(words, arguments);
  const RowLayout layout = row_layout_of(call);
  launch(list, call, grid_of(layout.blocks), layout.team * layout.teams, std::move(words));
}

}  // namespace weft::kernels::cuda
