#include "runtime/ops/classifier_bands.h"

#include <algorithm>

namespace weft {
namespace {

using kernels::Backend;
using kernels::Extents;
using kernels::Reduction;
using kernels::View;

// Each band reads the whole weight and adds to the whole of its gradient, so bands must be tall for
// the products to stay bound by arithmetic. Within that, they are an eighth of the rows.
int64_t count_bands(int64_t rows, int64_t row_bytes, Backend backend) {
  constexpr int64_t kLeastBytes = 32 << 20, kMostBytes = 1 << 30;
  const int64_t least_rows = backend == Backend::cuda ? 4096 : 512;
  const int64_t wanted = std::max({ceil_div(rows, 8), least_rows, kLeastBytes / row_bytes});
  return ceil_div(rows, std::min(wanted, std::max(kMostBytes / row_bytes, least_rows / 4)));
}

// A GPU's fast products need each line of a matrix to start and end on 16 bytes, and do best with
// 128. So large ones work on more classes than there are, whose weights are zero.
int64_t padded_classes(int64_t classes, int64_t multiply_adds, Backend backend) {
  const bool pads = backend == Backend::cuda && classes % 8 != 0 && multiply_adds >= 1 << 27;
  return pads ? ceil_div(classes, 64) * 64 : classes;
}

// The one matrix of [1, rows, cols].
View matrix_of(View view) {
  view.extents.erase(view.extents.begin());
  view.strides.erase(view.strides.begin());
  return view;
}

// A number for each row, repeated along the classes of `logits`.
View beside(const View& column, const View& logits) {
  return {column.buffer, column.type, column.offset, logits.extents, {column.strides[0], 0}};
}

kernels::Expr formula(int inputs, const std::function<Scalar(const Scalars&)>& body) {
  kernels::Expr expr;
  Scalars args;
  for (int i = 0; i < inputs; ++i) {
    expr.terms.push_back({kernels::Fn::input, {i}});
    args.emplace_back(expr, i);
  }
  expr.results = {body(args).term};
  return expr;
}

class Bands {
 public:
  Bands(Lowering& lowering, const Classifying& how)
      : out_(lowering),
        how_(how),
        classes_(lowering.inputs[1].range(how.classes)),
        all_classes_(weight_shape()[weight_shape().find(how.classes)].size),
        x_(lowering.matrices(lowering.inputs[0], {{}, how.rows, how.width})),
        padded_(padded_classes(classes_.size(), x_.elements() * classes_.size(), out_.backend())),
        weight_(padded_weight()),
        labels_(by_row(lowering.inputs[2])) {
    if (how.trains) row_weights_ = by_row(lowering.inputs[3]);
    if (how.has_bias) bias_ = padded_bias();
    if (wants(kWeight)) weight_gradient_ = room_for_weight_gradient();
  }

  void lower() {
    int64_t most_rows = 1;
    for (int64_t extent : out_.fullest(how_.rows)) most_rows *= extent;
    const int64_t bands = count_bands(most_rows, most_classes() * size_of(x_.type), out_.backend());
    // In eights, so that each band of every tensor starts on 16 bytes.
    const int64_t height = ceil_div(ceil_div(most_rows, bands), 8) * 8;
    for (int64_t first = 0; first < most_rows; first += height) {
      rows_ = intersect(Range{first, first + height}, Range{0, x_.extents[1]});
      if (rows_.empty()) rows_ = {};
      lower_band(first == 0);
    }
  }

 private:
  enum Gradient : uint8_t { kX, kWeight, kBias };

  const Shape& weight_shape() const { return *out_.inputs[1].shape; }
  bool classes_come_first() const { return weight_shape().find(how_.classes) == 0; }
  int64_t most_classes() const { return out_.fullest({how_.classes})[0]; }
  bool wants(Gradient which) const { return how_.gradients[which] > 0; }
  Local& result(Gradient which) const { return out_.outputs[how_.gradients[which]]; }
  // Of what all ranks know alike, only the one with class 0 puts it into a partial sum.
  bool leads() const { return classes_.begin == 0 && !classes_.empty(); }
  View by_row(const Local& local) const { return out_.dense(out_.grouped(local, {how_.rows})); }
  View band_of(const View& by_rows) const { return narrow(by_rows, 0, rows_); }
  View column() const { return out_.temporary(DType::f32, {rows_.size()}); }

  // [1, width, padded classes], lying in the weight's own order.
  View like_weight(DType type) const {
    const int64_t width = x_.extents[2];
    return classes_come_first() ? transposed(out_.temporary(type, {1, padded_, width}))
                                : out_.temporary(type, {1, width, padded_});
  }

  // The compiler has the operand's producer write into `room`, which saves the copy.
  View pad(const View& operand, const View& room) const {
    const int last = room.rank() - 1;
    out_.copy(operand, narrow(room, last, {0, classes_.size()}));
    out_.fill(narrow(room, last, {classes_.size(), padded_}), 0);
    return room;
  }

  View padded_weight() const {
    const View weight = out_.matrices(out_.inputs[1], {{}, how_.width, {how_.classes}});
    return padded_ == classes_.size() ? weight : pad(weight, like_weight(weight.type));
  }

  View padded_bias() const {
    const View bias = out_.dense(out_.inputs.back().view);
    return padded_ == classes_.size() ? bias : pad(bias, out_.temporary(bias.type, {padded_}));
  }

  // The result becomes the part of it that the real classes have.
  View room_for_weight_gradient() const {
    View& gradient = result(kWeight).view;
    View room = like_weight(gradient.type);
    const int dim = weight_shape().find(how_.classes);
    Extents extents = gradient.extents;
    extents[dim] = padded_;
    gradient =
        narrow(kernels::dense_view(room.buffer, room.type, extents), dim, {0, classes_.size()});
    return room;
  }

  void lower_band(bool first) {
    const View x = narrow(x_, 1, rows_);
    const View padded = out_.temporary(x_.type, {1, rows_.size(), padded_});
    std::vector<View> operands = {x, weight_};
    if (how_.has_bias) operands.push_back(bias_);
    out_.emit(kernels::Gemm{.bias = how_.has_bias}, std::move(operands), {padded});

    const View logits = narrow(matrix_of(padded), 1, {0, classes_.size()});
    const View losses = band_of(out_.outputs[0].grouped({how_.rows}).value());
    if (!how_.trains) {
      find_losses(logits, losses);
      return find_greatest(logits, band_of(out_.outputs[1].grouped({how_.rows}).value()));
    }
    if (!out_.splits(how_.classes)) {
      out_.emit(kernels::CrossEntropy{}, {logits, band_of(labels_), band_of(row_weights_)},
                {losses, logits});
    } else {
      differentiate(logits, find_losses(logits, losses));
    }
    pull_back(x, padded, first);  // The padding's logits are zero, as its gradients should be.
  }

  View reduce_rows(Reduction reduction, kernels::Expr expr, std::vector<View> inputs) const {
    View result = column();
    out_.emit(kernels::Reduce{std::move(expr), reduction, 1}, std::move(inputs), {result});
    return result;
  }

  View compute(const std::vector<View>& inputs, const std::function<Scalar(const Scalars&)>& body,
               View result) const {
    out_.emit(kernels::Map{formula(static_cast<int>(inputs.size()), body)}, inputs, {result});
    return result;
  }

  View class_numbers(const View& logits) const {
    return {kernels::kCounter, DType::i32, classes_.begin, logits.extents, {0, 1}};
  }

  // Returns each row's log_sum_exp over all ranks' classes. Two numbers a row cross ranks.
  View find_losses(const View& logits, const View& losses) const {
    const View own = reduce_rows(Reduction::log_sum_exp, kernels::identity_expr(), {logits});
    const View peak = out_.combine_over(how_.classes, Combine::max, own);
    const View share = compute(
        {own, peak}, [](const Scalars& v) { return exp(v[0] - v[1]); }, column());
    const View total = out_.combine_over(how_.classes, Combine::sum, share);
    View normalizer = compute(
        {total, peak}, [](const Scalars& v) { return log(v[0]) + v[1]; }, column());

    const View picked = column();
    const auto with_ones = [](View view, int count) {
      view.extents.insert(view.extents.end(), count, 1);
      view.strides.insert(view.strides.end(), count, 1);
      return view;
    };
    out_.emit(kernels::Gather{classes_.begin},
              {with_ones(logits, 1), with_ones(band_of(labels_), 1)}, {with_ones(picked, 2)});
    if (leads()) {
      compute(
          {normalizer, picked}, [](const Scalars& v) { return v[0] - v[1]; }, losses);
    } else {
      compute(
          {picked}, [](const Scalars& v) { return -v[0]; }, losses);
    }
    return normalizer;
  }

  // As argmax() does.
  void find_greatest(const View& logits, const View& result) const {
    const View own = reduce_rows(Reduction::max, kernels::identity_expr(), {logits});
    const View peak = out_.combine_over(how_.classes, Combine::max, own);
    const auto number_if_greatest = [&](const Scalars& v) {
      return select(equals(v[0], v[1]), v[2], static_cast<double>(all_classes_ - 1));
    };
    const View first = reduce_rows(Reduction::min, formula(3, number_if_greatest),
                                   {logits, beside(peak, logits), class_numbers(logits)});
    const View found = out_.combine_over(how_.classes, Combine::min, first);
    leads() ? out_.copy(found, result) : out_.fill(result, 0);
  }

  // Overwrites the logits with their gradient.
  void differentiate(const View& logits, const View& normalizer) const {
    compute({logits, beside(normalizer, logits), beside(band_of(labels_), logits),
             class_numbers(logits), beside(band_of(row_weights_), logits)},
            logit_gradient, logits);
  }

  // From the gradient of the band's logits. The parameters' gradients add up over the bands.
  void pull_back(const View& x, const View& slopes, bool first) const {
    if (wants(kBias)) {
      const View& total = result(kBias).view;
      const View part = first ? total : out_.temporary(DType::f32, total.extents);
      out_.emit(kernels::Reduce{kernels::identity_expr(), Reduction::sum, 1},
                {narrow(matrix_of(transposed(slopes)), 0, {0, classes_.size()})}, {part});
      if (!first)
        compute(
            {total, part}, [](const Scalars& v) { return v[0] + v[1]; }, total);
    }
    if (wants(kWeight)) {
      const View total = classes_come_first() ? transposed(weight_gradient_) : weight_gradient_;
      std::vector<View> operands = {transposed(x), slopes};
      if (classes_come_first()) operands = {transposed(slopes), x};
      if (!first) operands.push_back(total);
      out_.emit(kernels::Gemm{.addend = !first}, std::move(operands), {total});
    }
    if (wants(kX)) {
      const View& dx = result(kX).view;
      out_.emit(kernels::Gemm{}, {slopes, transposed(weight_)},
                {narrow(kernels::dense_view(dx.buffer, dx.type, x_.extents), 1, rows_)});
    }
  }

  Lowering& out_;
  const Classifying& how_;
  Range classes_;  // This rank's.
  int64_t all_classes_;
  View x_;  // [1, rows, width]
  int64_t padded_;
  View weight_, weight_gradient_;  // [1, width, padded classes]
  View labels_, row_weights_, bias_;
  Range rows_;  // Of the band at hand.
};

}  // namespace

void lower_in_bands(Lowering& lowering, const Classifying& how) { Bands(lowering, how).lower(); }

}  // namespace weft
