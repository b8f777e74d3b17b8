#include "kernels/cpu/staging.h"

#include <algorithm>

#include "kernels/cpu/kernels.h"

namespace weft::kernels::cpu {
namespace {

class Stager {
 public:
  explicit Stager(Call call) : call_(std::move(call)) {}

  void pad(Convolution convolution) {
    const bool writes = convolution.pass == Convolution::Pass::input_gradient;
    View& image = writes ? call_.outputs[0] : call_.inputs[0];
    const View& y = convolution.pass == Convolution::Pass::forward ? call_.outputs[0]
                                                                   : call_.inputs[writes ? 0 : 1];
    Extents extents = image.extents;
    bool fits = true;
    for (int d : {1, 2}) {
      const Sweep& sweep = d == 1 ? convolution.rows : convolution.cols;
      extents[d] = y.extents[d] == 0 ? 0 : (y.extents[d] - 1) * sweep.stride + sweep.size;
      fits = fits && sweep.padding == 0 && extents[d] <= image.extents[d];
    }
    if (fits) return;

    const View padded = allocate(extents);
    View outer = image, inner = padded;  // The pixels that both have.
    for (int d : {1, 2}) {
      int64_t& padding = (d == 1 ? convolution.rows : convolution.cols).padding;
      const int64_t begin = std::max<int64_t>(padding, 0);
      const int64_t end = std::min(extents[d], image.extents[d] + padding);
      outer.extents[d] = inner.extents[d] = std::max<int64_t>(end - begin, 0);
      outer.offset += (begin - padding) * outer.strides[d];
      inner.offset += begin * inner.strides[d];
      padding = 0;
    }
    std::vector<Call>& calls = writes ? after_ : staged_.calls;
    const View& target = writes ? image : padded;
    if (target.elements() > inner.elements()) {
      calls.push_back({Map{constant_expr(0)}, {}, {target}});
    }
    writes ? copy(calls, inner, outer) : copy(calls, outer, inner);
    image = padded;
    call_.kernel = convolution;
  }

  // The sums of a pooling's gradient are a reduction of their own. If no window reaches outside dx,
  // all of dy ends up there, and the smaller dy has the same sums.
  void split_off_sums(Pool pool) {
    const View &dy = call_.inputs[0], &dx = call_.outputs[0];
    const auto stays_inside = [&](const Sweep& sweep, int d) {
      return sweep.padding <= 0 &&
             (dy.extents[d] - 1) * sweep.stride - sweep.padding + sweep.size <= dx.extents[d];
    };
    const View& summed = stays_inside(pool.rows, 1) && stays_inside(pool.cols, 2) ? dy : dx;
    const Extents& e = summed.extents;
    const View by_channel{
        summed.buffer, summed.type, summed.offset, {e[3], e[0] * e[1] * e[2]}, {1, e[3]}};
    after_.push_back(
        {Reduce{identity_expr(), Reduction::sum, 1}, {by_channel}, {call_.outputs.back()}});
    call_.outputs.pop_back();
    pool.sums = false;
    call_.kernel = pool;
  }

  // Sixteen for each channel and filter, of which either may be rounded up to whole panels.
  void add_room_for_factors() {
    const Extents& w = call_.inputs[1].extents;
    call_.outputs.push_back(allocate({16, round_up(w[2], kPanel) + 1, round_up(w[3], kPanel) + 1}));
  }

  // An output that is the very view of an input stays so.
  void widen() {
    const std::vector<View> narrow = call_.inputs;
    for (View& view : call_.inputs) {
      if (view.type != DType::bf16 || view.is_counter()) continue;
      if (multiplies_one_row(call_) && &view == &call_.inputs[1]) continue;
      const View wide = allocate(view.extents);
      copy(staged_.calls, view, wide);
      view = wide;
    }
    for (View& view : call_.outputs) {
      if (view.type != DType::bf16) continue;
      const auto input = std::ranges::find(narrow, view);
      const View wide =
          input == narrow.end() ? allocate(view.extents) : call_.inputs[input - narrow.begin()];
      copy(after_, wide, view);
      view = wide;
    }
  }

  Staged finish() {
    staged_.calls.push_back(std::move(call_));
    staged_.calls.insert(staged_.calls.end(), after_.begin(), after_.end());
    return std::move(staged_);
  }

 private:
  View allocate(const Extents& extents) {
    constexpr int64_t kAlignment = 64;
    // Planning asks before there is a scratch buffer, and -1 would make the view a counter.
    View view =
        dense_view(std::max(call_.scratch, 0), DType::f32, extents, staged_.scratch_bytes / 4);
    staged_.scratch_bytes += (4 * view.elements() + kAlignment - 1) / kAlignment * kAlignment;
    return view;
  }

  static void copy(std::vector<Call>& calls, const View& from, const View& to) {
    if (to.elements() > 0) calls.push_back({Map{identity_expr()}, {from}, {to}});
  }

  Call call_;
  Staged staged_;
  std::vector<Call> after_;
};

template <class... Kernels>
bool is_one_of(const Kernel& kernel) {
  return (std::holds_alternative<Kernels>(kernel) || ...);
}

}  // namespace

bool multiplies_one_row(const Call& call) {
  if (!std::holds_alternative<Gemm>(call.kernel)) return false;
  const View& a = call.inputs[0];
  return a.extents[0] == 1 && a.extents[1] == 1 && a.extents[2] > 0 && a.is_dense();
}

bool suits_winograd(const Call& call) {
  const auto* convolution = std::get_if<Convolution>(&call.kernel);
  if (convolution == nullptr) return false;
  const bool writes_w = convolution->pass == Convolution::Pass::filter_gradient;
  const Extents& w = (writes_w ? call.outputs[0] : call.inputs[1]).extents;
  const Extents& made = (writes_w ? call.inputs[1] : call.outputs[0]).extents;
  return w[0] == 3 && w[1] == 3 && convolution->rows.stride == 1 && convolution->cols.stride == 1 &&
         std::min(w[2], w[3]) >= 32 && std::min(made[1], made[2]) >= 2 &&
         made[0] * made[1] * made[2] >= 64;
}

Staged staged_form(const Call& call) {
  Stager stager(call);
  const auto* convolution = std::get_if<Convolution>(&call.kernel);
  if (convolution != nullptr && !suits_winograd(call)) stager.pad(*convolution);
  if (!is_one_of<Map, Reduce, Gather, ScatterAdd>(call.kernel)) stager.widen();
  if (suits_winograd(call) && convolution->pass != Convolution::Pass::filter_gradient)
    stager.add_room_for_factors();
  if (const auto* pool = std::get_if<Pool>(&call.kernel); pool != nullptr && pool->sums) {
    stager.split_off_sums(*pool);
  }
  return stager.finish();
}

}  // namespace weft::kernels::cpu
