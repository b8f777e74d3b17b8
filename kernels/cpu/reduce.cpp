// Reduce. A group is the blocks that make one run of outputs. Blocks are reduced in fp32 and their
// results in fp64, so that long sums stay accurate.
#include <cmath>
#include <limits>
#include <memory>

#include "kernels/cpu/formula.h"

namespace weft::kernels::cpu {
namespace {

// How the elements of a block belong to outputs.
enum class Direction : uint8_t {
  along_rows,    // Each row has its own.
  down_columns,  // Each column has.
  whole,         // All have the same.
};

double identity_of(Reduction reduction) {
  constexpr double kInfinity = std::numeric_limits<double>::infinity();
  return reduction == Reduction::sum ? 0 : reduction == Reduction::min ? kInfinity : -kInfinity;
}

double combine(Reduction reduction, double a, double b) {
  if (reduction == Reduction::sum || std::isnan(a) || std::isnan(b)) return a + b;
  const double least = std::min(a, b), most = std::max(a, b);
  if (reduction == Reduction::min) return least;
  if (reduction == Reduction::max || std::isinf(least) || std::isinf(most)) return most;
  return most + std::log1p(std::exp(least - most));
}

class Reducer {
 public:
  Reducer(const Reduce& reduce, const Call& call, const Site& site)
      : loops_(site.processor.loops),
        reduction_(reduce.reduction),
        output_(call.inputs.size() / reduce.segments) {
    int64_t elements = 0;
    for (auto first = call.inputs.begin(); first != call.inputs.end(); first += output_) {
      std::vector<View> views(first, first + output_);
      elements += first->elements();
      View& output = views.emplace_back(call.outputs[0]);
      output.extents = first->extents;
      output.strides.resize(output.extents.size());
      views.insert(views.end(), call.outputs.begin() + 1, call.outputs.end());
      formulas_.emplace_back(reduce.expr, nest_of(std::move(views), reduce), output_, 1, site);
      space_ = std::max(space_, formulas_.back().space());
    }
    groups_ = formulas_[0].nest().blocks() / formulas_[0].nest().blocks(first_reduced_);
    workers_ = workers_for(site, elements, elements);
    // With few groups, each worker takes a part of every one.
    if (workers_ > 1 && groups_ < 4 * workers_) partials_.resize(groups_ * workers_ * kBlock);
  }

  int workers() const { return workers_; }
  int64_t space() const { return space_ + kBlock; }
  bool has_partials() const { return !partials_.empty(); }

  void run(const Worker& worker) {
    const Range groups = has_partials() ? Range{0, groups_} : share(groups_, worker);
    for (int64_t group = groups.begin; group < groups.end; ++group) {
      double own[kBlock];
      double* totals =
          has_partials() ? &partials_[(group * workers_ + worker.index) * kBlock] : own;
      const Patch outputs = outputs_of(group);
      std::fill_n(totals, outputs.cols, identity_of(reduction_));
      for (const Formula& formula : formulas_) {
        if (group == groups.begin || formulas_.size() > 1) formula.start(worker.space);
        const int64_t blocks = formula.nest().blocks(first_reduced_);
        const Range part = has_partials() ? share(blocks, worker) : Range{0, blocks};
        const Range mine{group * blocks + part.begin, group * blocks + part.end};
        direction_ == Direction::down_columns ? add_columns(formula, mine, worker.space, totals)
                                              : add_rows(formula, mine, worker.space, totals);
      }
      if (!has_partials()) write(totals, outputs);
    }
  }

  void join_partials() {
    for (int64_t group = 0; group < groups_; ++group) {
      double* totals = &partials_[group * workers_ * kBlock];
      const Patch outputs = outputs_of(group);
      for (int w = 1; w < workers_; ++w) {
        for (int64_t i = 0; i < outputs.cols; ++i) {
          totals[i] = combine(reduction_, totals[i], totals[w * kBlock + i]);
        }
      }
      write(totals, outputs);
    }
  }

 private:
  // Puts the dimension along which the largest input lies in memory across the blocks.
  Nest nest_of(std::vector<View> views, const Reduce& reduce) {
    const auto reach = [](const View& view) {
      int64_t count = view.is_counter() ? 0 : 1;
      for (int d = 0; d < view.rank(); ++d) count *= view.strides[d] == 0 ? 1 : view.extents[d];
      return count;
    };
    size_t leader = 0;
    for (size_t i = 1; i < output_; ++i)
      leader = reach(views[i]) > reach(views[leader]) ? i : leader;
    int kept = views[0].rank() - reduce.reduced;
    sort_dimensions(views, leader, 0, kept);
    sort_dimensions(views, leader, kept, views[0].rank());
    kept = collapse(views, kept);
    if (kept == 0) insert_dimension(views, kept++);
    if (kept == views[0].rank()) insert_dimension(views, kept);
    const int last = views[0].rank() - 1;
    const Extents& strides = views[leader].strides;
    first_reduced_ = kept;
    if (strides[kept - 1] == 1 && strides[last] != 1 && reduction_ != Reduction::log_sum_exp) {
      direction_ = Direction::down_columns;
      return {std::move(views), last, kept - 1};
    }
    direction_ = last == kept ? Direction::along_rows : Direction::whole;
    return {std::move(views), last - 1, last};
  }

  // As one row.
  Patch outputs_of(int64_t group) const {
    const Nest& nest = formulas_[0].nest();
    Patch patch = formulas_[0].patch(output_, nest.block(group * nest.blocks(first_reduced_)));
    if (direction_ != Direction::down_columns) {
      patch.cols = direction_ == Direction::whole ? 1 : patch.rows;
      patch.col_stride = patch.row_stride;
    }
    patch.rows = 1;
    return patch;
  }

  void add_rows(const Formula& formula, Range blocks, float* space, double* totals) const {
    const auto fold = loops_.fold[static_cast<int>(reduction_)];
    Nest::Block block = formula.nest().block(blocks.begin);
    for (int64_t b = blocks.begin; b < blocks.end; ++b, formula.nest().advance(block)) {
      const float* values = formula.evaluate(block, space);
      const bool whole = direction_ == Direction::whole;
      const int64_t rows = whole ? 1 : block.rows,
                    cols = whole ? block.rows * block.cols : block.cols;
      for (int64_t row = 0; row < rows; ++row) {
        totals[row] = combine(reduction_, totals[row], fold(values + row * cols, cols));
      }
    }
  }

  // Blocks are laid over each other element by element, and their rows are joined only now and
  // then.
  void add_columns(const Formula& formula, Range blocks, float* space, double* totals) const {
    constexpr int64_t kBlocksInFloat = 128;
    const Fn fn = reduction_ == Reduction::sum   ? Fn::add
                  : reduction_ == Reduction::max ? Fn::max
                                                 : Fn::min;
    float* pile = space + space_;
    Nest::Block block = formula.nest().block(blocks.begin);
    for (int64_t b = blocks.begin; b < blocks.end;) {
      loops_.fill(pile, static_cast<float>(identity_of(reduction_)), kBlock);
      const int64_t cols = block.cols, end = std::min(b + kBlocksInFloat, blocks.end);
      int64_t rows = 0;
      for (; b < end; ++b, formula.nest().advance(block)) {
        const Operand args[]{{pile, -1}, {formula.evaluate(block, space), -1}};
        loops_.apply[static_cast<int>(fn)](pile, args, block.rows * cols, nullptr, 0);
        rows = std::max(rows, block.rows);
      }
      for (const float* row = pile; row < pile + rows * cols; row += cols) {
        for (int64_t i = 0; i < cols; ++i) totals[i] = combine(reduction_, totals[i], row[i]);
      }
    }
  }

  void write(const double* totals, const Patch& outputs) const {
    float values[kBlock];
    std::copy_n(totals, outputs.cols, values);
    store(loops_, values, outputs);
  }

  const Loops& loops_;
  Reduction reduction_;
  size_t output_;  // Its place among a formula's views.
  std::vector<Formula> formulas_;
  Direction direction_ = Direction::whole;
  int first_reduced_ = 0;
  int64_t groups_ = 0, space_ = 0;
  int workers_ = 1;
  std::vector<double> partials_;  // [group, worker, kBlock]
};

}  // namespace

Tasks tasks_of(const Reduce& reduce, const Call& call, const Site& site) {
  const int64_t inputs = std::ssize(call.inputs) / reduce.segments;
  Call full{{}, call.inputs, call.outputs};
  std::erase_if(full.inputs, [](const View& view) { return view.elements() == 0; });
  if (full.inputs.empty()) {
    const auto nothing = static_cast<float>(identity_of(reduce.reduction));
    return tasks_of(Map{constant_expr(nothing)}, {{}, {}, {call.outputs[0]}}, site);
  }
  Reduce kernel = reduce;
  kernel.segments = static_cast<int>(std::ssize(full.inputs) / inputs);
  if (reduce.segments > 1) kernel.reduced = full.inputs[0].rank();
  const auto reducer = std::make_shared<Reducer>(kernel, full, site);
  Tasks tasks{
      {reducer->workers(), reducer->space(), [reducer](const Worker& w) { reducer->run(w); }}};
  if (reducer->has_partials()) {
    tasks.push_back({1, 0, [reducer](const Worker&) { reducer->join_partials(); }});
  }
  return tasks;
}

}  // namespace weft::kernels::cpu
