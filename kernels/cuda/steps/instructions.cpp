// The figures are for each element. Those of formulas and of dropout are counted in the machine
// code for sm_90, and nvrtc_test holds the formulas' against it. The others are estimates from that
// code.
#include "kernels/cuda/steps/instructions.h"

#include "kernels/work.h"

namespace weft::kernels::cuda {
namespace {

constexpr double kAccess = 1;  // A 16-byte load or store with its address and its conversions.
constexpr double kDropout = 16;
constexpr double kBias = 6;

double cost_of_function(Fn fn) {
  switch (fn) {
    case Fn::input:
    case Fn::constant: return 0;
    case Fn::uniform: return 72;
    case Fn::coarse_uniform: return 11;
    case Fn::exp: return 8;
    case Fn::sqrt:
    case Fn::div:
    case Fn::gelu_tanh: return 11;
    case Fn::gelu_tanh_slope: return 17;
    case Fn::tanh:
    case Fn::sigmoid: return 15;
    case Fn::log:
    case Fn::erf:
    case Fn::sin:
    case Fn::cos: return 24;
    case Fn::pow: return 80;
    case Fn::relu:
    case Fn::max:
    case Fn::min: return 2;
    default: return 1;
  }
}

double of_formula(const Expr& expr, const Call& call, const std::vector<View>& walked,
                  int segments) {
  double each = kAccess * static_cast<double>(call.inputs.size() + call.outputs.size()) / segments;
  for (const Term& term : expr.terms) each += cost_of_function(term.fn);
  double elements = 0;
  for (size_t i = 0; i < walked.size(); i += walked.size() / segments)
    elements += static_cast<double>(walked[i].elements());
  return each * elements;
}

struct Counter {
  const Call& call;

  double per_input(double each) const {
    return each * static_cast<double>(call.inputs[0].elements());
  }
  double per_output(double each) const {
    return each * static_cast<double>(call.outputs[0].elements());
  }

  double operator()(const Map& map) const {
    return of_formula(map.expr, call, call.outputs, map.segments);
  }
  double operator()(const Reduce& reduce) const {
    Expr expr = reduce.expr;
    expr.terms.push_back({Fn::add});
    if (reduce.reduction == Reduction::log_sum_exp) expr.terms.push_back({Fn::exp});
    return of_formula(expr, call, call.inputs, reduce.segments);
  }
  double operator()(const LayerNorm& norm) const { return per_input(norm.centered ? 16 : 11); }
  double operator()(const LayerNormGradient& norm) const {
    return per_input(norm.centered ? 26 : 21);
  }
  double operator()(const CrossEntropy& /*entropy*/) const { return per_input(17); }
  // These spend most of theirs on dividing an index into its parts.
  double operator()(const Pool& /*pool*/) const { return per_output(200); }
  double operator()(const Gather& /*gather*/) const { return per_output(15); }
  double operator()(const Attention& attention) const {
    const double each = (attention.dropout > 0 ? kDropout : 0) + (attention.bias ? kBias : 0);
    return each * scores_of(call);
  }
  template <class Kernel>
  double operator()(const Kernel& /*kernel*/) const {
    return per_output(10);
  }
};

}  // namespace

double instructions_of(const Call& call) { return std::visit(Counter{call}, call.kernel); }

}  // namespace weft::kernels::cuda
