#include "kernels/operands.h"

namespace weft::kernels {
namespace {

// Hands out a list of views in order.
class Dealer {
 public:
  explicit Dealer(const std::vector<View>& views) : views_(views) {}
  const View* next(bool present = true) { return present ? &views_.at(dealt_++) : nullptr; }

 private:
  const std::vector<View>& views_;
  size_t dealt_ = 0;
};

}  // namespace

NormOperands::NormOperands(const Call& call) {
  Dealer in(call.inputs), written(call.outputs);
  if (const auto* norm = std::get_if<LayerNorm>(&call.kernel)) {
    x = in.next();
    gain = in.next();
    bias = in.next(norm->centered);
    y = written.next();
    mean = written.next(norm->centered);
    scale = written.next();
    return;
  }
  const auto& gradient = std::get<LayerNormGradient>(call.kernel);
  dy = in.next();
  x = in.next();
  gain = in.next();
  mean = in.next(gradient.centered);
  scale = in.next();
  addend = in.next(gradient.addend);
  dx = written.next();
  dgain = written.next(!gradient.frozen);
  dbias = written.next(!gradient.frozen && gradient.centered);
  sums = written.next(gradient.sums);
}

AttentionOperands::AttentionOperands(const Call& call) {
  using Pass = Attention::Pass;
  const auto& attention = std::get<Attention>(call.kernel);
  const bool forward = attention.pass == Pass::forward;
  Dealer in(call.inputs), written(call.outputs);
  q = in.next();
  k = in.next();
  v = in.next();
  out = (forward ? written : in).next();
  log_sum_exp = (forward ? written : in).next();
  dout = in.next(!forward);
  starts = in.next(attention.starts);
  ends = in.next(attention.ends);
  bias = in.next(attention.bias);
  counter = in.next(attention.dropout > 0);
  step = in.next(attention.dropout > 0);
  dq = written.next(attention.pass == Pass::gradient);
  dk = written.next(attention.pass == Pass::gradient);
  dv = written.next(attention.pass == Pass::gradient);
  dbias = written.next(attention.pass == Pass::bias_gradient);
}

Call forward_call_of(Call gradient) {
  std::get<Attention>(gradient.kernel).pass = Attention::Pass::forward;
  gradient.outputs = {gradient.inputs[3], gradient.inputs[4]};
  gradient.inputs.erase(gradient.inputs.begin() + 3, gradient.inputs.begin() + 6);
  return gradient;
}

}  // namespace weft::kernels
