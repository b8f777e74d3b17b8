#include "kernels/cuda/source.h"

#include <bit>

#include "kernels/cuda/device_headers.h"
#include "layouts/text.h"

namespace weft::kernels::cuda {
namespace {

const char* type_name(DType type) {
  return type == DType::f32 ? "float" : type == DType::bf16 ? "Bf16" : "int";
}

const char* total_name(Reduction reduction) {
  switch (reduction) {
    case Reduction::sum: return "Sum";
    case Reduction::max: return "Extreme<true>";
    case Reduction::min: return "Extreme<false>";
    default: return "LogSumExp";
  }
}

std::string loop_call(const Signature& signature) {
  const char* total = total_name(signature.reduction);
  switch (signature.loop) {
    case Loop::map: return "map_nest<Formula>";
    case Loop::reduce_along: return fmt::format("reduce_nest<Formula, {}, false>", total);
    case Loop::reduce_across: return fmt::format("reduce_nest<Formula, {}, true>", total);
    case Loop::map_segments: return "map_segments<Formula>";
    default: return fmt::format("reduce_segments<Formula, {}>", total);
  }
}

// Input `i` at element j of the pack, as an exact integer.
std::string integer_of(const Access& access, int i) {
  if (!access.counter) return fmt::format("at.one<int>({})", i);
  if (access.repeated) return fmt::format("at.address[{}]", i);
  return fmt::format("at.address[{0}] + j * at.step[{0}]", i);
}

// The body of Formula::evaluate. What is the same for the whole pack stands before the loop.
class Evaluation {
 public:
  Evaluation(const Expr& expr, const std::vector<Access>& inputs) : inputs_(inputs) {
    for (const Term& term : expr.terms) add(term);
    for (size_t i = 0; i < expr.results.size(); ++i) {
      inside_ += fmt::format("      results[{}][j] = t{};\n", i, expr.results[i]);
    }
  }

  std::string text() const {
    return fmt::format("{}#pragma unroll\n    for (int j = 0; j < kPack; ++j) {{\n{}    }}\n",
                       before_, inside_);
  }

 private:
  void add(const Term& term) {
    const size_t number = varies_.size();
    bool varies = false;
    std::string value;
    if (term.fn == Fn::input) {
      varies = !inputs_[term.args[0]].repeated;
      value = input(term.args[0]);
    } else if (term.fn == Fn::constant) {
      value = fmt::format("__uint_as_float(static_cast<unsigned>(literals[{}]))", literals_++);
    } else if (term.fn == Fn::uniform) {
      const Access step{DType::i32, inputs_[term.args[1]].counter, true};
      before_ += fmt::format("    const auto key{} = random_bits(literals[{}], {});\n", number,
                             literals_++, integer_of(step, term.args[1]));
      varies = !inputs_[term.args[0]].repeated;
      value = fmt::format("random_uniform(key{}, {})", number,
                          integer_of(inputs_[term.args[0]], term.args[0]));
    } else {
      std::vector<std::string> args;
      for (int i = 0; i < arity(term.fn); ++i) {
        args.push_back(fmt::format("t{}", term.args[i]));
        varies = varies || varies_[term.args[i]];
      }
      value = fmt::format("fn::{}({})", name_of(term.fn), join(args));
    }
    (varies ? inside_ : before_) +=
        fmt::format("{}    const float t{} = {};\n", varies ? "  " : "", number, value);
    varies_.push_back(varies);
  }

  std::string input(int i) {
    const Access& access = inputs_[i];
    if (access.counter) return fmt::format("static_cast<float>({})", integer_of(access, i));
    const char* type = type_name(access.type);
    if (access.repeated) return fmt::format("widen(at.one<{}>({}))", type, i);
    before_ +=
        fmt::format("    Pack x{0};\n    at.load<{1}>({2}, x{0});\n", varies_.size(), type, i);
    return fmt::format("x{}[j]", varies_.size());
  }

  const std::vector<Access>& inputs_;
  std::vector<bool> varies_;
  int literals_ = 0;
  std::string before_;
  std::string inside_;
};

constexpr const char* kKernel = R"(
using namespace weft::kernels;
using namespace weft::kernels::cuda;

struct Formula {{
  static constexpr int kViews = {views};
  static constexpr int kResults = {results};
  static constexpr int kLiterals = {literals};
  static constexpr int kSegments = {segments};
  static __device__ __forceinline__ int stride(int view) {{ return {strides}0; }}
  static __device__ __forceinline__ void evaluate(const Cursor<kViews>& at, const Index* literals,
                                                  Pack (&results)[kResults]) {{
{evaluation}  }}
  static __device__ __forceinline__ void store(const Cursor<kViews>& at,
                                               const Pack (&results)[kResults]) {{
{stores}  }}
}};

extern "C" __global__ void __launch_bounds__(kBlockThreads)
    {name}(const {arguments}<Formula> __grid_constant__ arguments) {{
  {loop}(arguments);
}}
)";

}  // namespace

std::vector<Index> literals_of(const Expr& expr) {
  std::vector<Index> literals;
  for (const Term& term : expr.terms) {
    if (term.fn == Fn::constant) literals.push_back(std::bit_cast<uint32_t>(term.value));
    if (term.fn == Fn::uniform) literals.push_back(static_cast<Index>(term.key));
  }
  if (literals.empty()) literals.push_back(0);
  return literals;
}

std::string source_of(const Expr& expr, const Signature& signature) {
  const bool segmented = signature.loop >= Loop::map_segments;
  int views = 0;
  std::string strides;
  std::string stores;
  const auto add_view = [&](int64_t stride) {
    if (segmented) strides += fmt::format("view == {} ? {} : ", views, stride);
    ++views;
  };
  for (const Access& input : signature.inputs) {
    add_view(input.repeated ? 0 : input.counter ? 1 : size_of(input.type));
  }
  for (size_t i = 0; i < signature.outputs.size(); ++i) {
    const DType type = signature.outputs[i];
    stores += fmt::format("    at.store<{}>({}, results[{}]);\n", type_name(type), views, i);
    add_view(size_of(type));
  }
  const auto literals = static_cast<int>(literals_of(expr).size());
  return kDeviceHeaders +
         fmt::format(fmt::runtime(kKernel), fmt::arg("views", views),
                     fmt::arg("results", expr.results.size()), fmt::arg("literals", literals),
                     fmt::arg("segments", segment_capacity(views, literals)),
                     fmt::arg("strides", strides),
                     fmt::arg("evaluation", Evaluation(expr, signature.inputs).text()),
                     fmt::arg("stores", stores), fmt::arg("name", kGeneratedKernel),
                     fmt::arg("arguments", segmented ? "SegmentArguments" : "NestArguments"),
                     fmt::arg("loop", loop_call(signature)));
}

}  // namespace weft::kernels::cuda
