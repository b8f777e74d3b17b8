// Convolution and its two gradients. Each is a windowed op of its own: a rank computes its block of
// the result from the halo that the block reaches, so no gradient needs adding up across ranks.
// Each of the three makes one of x, w and y from the other two, and so their gradients are each
// other. A transposed convolution is the one that makes x.
#include "runtime/ops/convolution_calls.h"
#include "runtime/ops/spatial.h"

namespace weft {
namespace {

using Pass = kernels::Convolution::Pass;

// With groups, x, w and y all have a dimension for them, before their channels or filters.
struct Geometry {
  ImageWindow window;
  Shape filter;

  const Dim& filters() const { return filter[filter.rank() - 1]; }
  Shape result() const {
    return window.result().replace(filter[filter.rank() - 2].name, {filters()});
  }
  Shape shape_made_by(Pass pass) const {
    return pass == Pass::forward          ? result()
           : pass == Pass::input_gradient ? window.image()
                                          : filter;
  }

  Sharding sharding(Pass pass) const {
    const bool to_image = pass == Pass::input_gradient;
    return {(to_image ? window.image() : window.result()) + Shape{filters()},
            window.halos(0, to_image)};
  }
};

// Of the three, `pass` does not read the one that it makes.
Tensor add_convolution(const std::string& name, const Geometry& geometry, Pass pass,
                       const Convolved<Tensor>& operands, DType type, const Check& check);

class ConvolutionOp final : public Op {
 public:
  ConvolutionOp(const std::string& op_name, const Geometry& geometry, Pass pass)
      : Op(op_name, geometry.sharding(pass)), geometry_(geometry), pass_(pass) {
    multiply_adds = static_cast<double>(geometry.result().elements());
    for (const Dim& dim : geometry.filter.without(geometry.result().names()))
      multiply_adds *= static_cast<double>(dim.size);
  }

  Tensors gradient(const Backward& backward) const override {
    const Tensors& in = backward.inputs;
    const Tensor g = transpose(backward.gradient(), geometry_.shape_made_by(pass_).names());
    const Convolved<Tensor> operands = convolved(pass_, in[0], in[1], cast(g, in[0].type()));
    const std::array passes = {
        pass_ == Pass::input_gradient ? Pass::forward : Pass::input_gradient,
        pass_ == Pass::filter_gradient ? Pass::forward : Pass::filter_gradient};
    Tensors gradients(2);
    for (const int i : {0, 1}) {
      if (!backward.wanted[i]) continue;
      gradients[i] = add_convolution(name + (i == 0 ? "_input_gradient" : "_filter_gradient"),
                                     geometry_, passes[i], operands, backward.type(i), {name});
    }
    return gradients;
  }

  void lower(Lowering& lowering) const override {
    const auto [x, w, y] =
        convolved(pass_, lowering.inputs[0], lowering.inputs[1], lowering.outputs[0]);
    emit_convolution(lowering, pass_, geometry_.window.between(x, y), {x.view, w.view, y.view});
  }

 private:
  Geometry geometry_;
  Pass pass_;
};

Tensor add_convolution(const std::string& name, const Geometry& geometry, Pass pass,
                       const Convolved<Tensor>& operands, DType type, const Check& check) {
  return add_op(std::make_shared<ConvolutionOp>(name, geometry, pass),
                {pass == Pass::input_gradient ? operands.y : operands.x,
                 pass == Pass::filter_gradient ? operands.y : operands.w},
                {geometry.shape_made_by(pass), type}, check);
}

std::vector<Slide> slides_of(const Shape& filter, const Sliding& how, const Check& check) {
  const int axes = filter.rank() - 2;
  std::vector<Slide> slides;
  slides.reserve(axes);
  for (int axis = 0; axis < axes; ++axis) {
    slides.push_back({{filter[axis].size, for_axis(how.stride, axis, axes, check),
                       for_axis(how.padding, axis, axes, check)},
                      for_axis(how.dilation, axis, axes, check)});
  }
  return slides;
}

// `in` is x, or for a transposed convolution y. `image` is the shape of x.
Tensor apply(Tensor in, Tensor filter, Shape image, Pass pass, const Sliding& how,
             const Check& check) {
  const std::vector<Slide> slides = slides_of(filter.shape(), how, check);
  const int axes = static_cast<int>(slides.size());
  const Dim channels = filter.shape()[axes], filters = filter.shape()[axes + 1];
  const bool forward = pass == Pass::forward;
  const DType type = in.graph().options().compute_type;
  in = cast(in, type);
  filter = cast(filter, type);
  // The groups take the name of the filters, so that a rule for those shares them out.
  const Dim groups{filters.name, how.groups}, group_channels{"group_channels", channels.size};
  const Dim group_filters{"group_filters", filters.size / how.groups};
  if (how.groups > 1) {
    filter = split(rename(filter, channels, group_channels), filters, groups, group_filters);
    filter = transpose(filter, (filter.shape().without({group_channels, group_filters}) +
                                Shape{group_channels, group_filters})
                                   .names());
    in = forward ? split(in, channels, groups, group_channels)
                 : split(in, filters, groups, group_filters);
    image = image.replace(channels.name, {groups, group_channels});
  }
  const Geometry geometry{{image, 1, slides, false, check}, filter.shape()};
  if (!forward) check.same(geometry.result(), in.shape());
  const Tensor out =
      add_convolution(std::string(check.op), geometry, pass, {in, filter, in}, type, check);
  if (how.groups == 1) return out;
  return forward ? merge(out, groups, group_filters, filters)
                 : merge(out, groups, group_channels, channels);
}

void check_shapes(const Shape& x, const Shape& filter, int64_t groups, bool transposed,
                  const Check& check) {
  const int axes = axes_of(x, check);
  if (filter.rank() == x.rank() && x.without(filter.names()).rank() == axes + 1 && groups >= 1 &&
      filter[axes + 1].size % groups == 0 &&
      x[axes + 1] ==
          (transposed ? filter[axes + 1] : Dim{filter[axes].name, filter[axes].size * groups})) {
    return;
  }
  check.fail(
      "x is {} and the filter {}, in {} group{}. They should be [batch, axes..., {}] and [a "
      "window's axes..., channels of a group, filters], and share only the {}",
      to_string(x), to_string(filter), groups, groups == 1 ? "" : "s",
      transposed ? "filters" : "channels", transposed ? "filters" : "channels");
}

}  // namespace

Tensor convolve(Tensor image, Tensor filter, Stepping stepping, Where where) {
  return convolve_nd(image, filter, {{stepping.stride}, {stepping.padding}}, where);
}

Tensor convolve_nd(Tensor x, Tensor filter, const Sliding& how, Where where) {
  const Check check{"convolve", where};
  check_shapes(x.shape(), filter.shape(), how.groups, false, check);
  return apply(x, filter, x.shape(), Pass::forward, how, check);
}

Tensor convolve_transposed(Tensor x, Tensor filter, const Sliding& how,
                           const std::vector<int64_t>& extra, Where where) {
  const Check check{"convolve_transposed", where};
  check_shapes(x.shape(), filter.shape(), how.groups, true, check);
  const std::vector<Slide> slides = slides_of(filter.shape(), how, check);
  const int axes = static_cast<int>(slides.size());
  Shape image = {x.shape()[0]};
  for (int axis = 0; axis < axes; ++axis) {
    const auto& [name, size] = x.shape()[1 + axis];
    const kernels::Sweep sweep = slides[axis].sweep;
    const int64_t more = for_axis(extra, axis, axes, check);
    if (more >= sweep.stride) check.fail("`extra` is {}, and must be less than the stride", more);
    image.push_back(
        {name, (size - 1) * sweep.stride + slides[axis].span() - 2 * sweep.padding + more});
  }
  image.push_back({filter.shape()[axes].name, filter.shape()[axes].size * how.groups});
  check.valid(image);
  return apply(x, filter, image, Pass::input_gradient, how, check);
}

}  // namespace weft
