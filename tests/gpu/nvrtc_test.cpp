// The machine code of the kernels, from the real NVRTC and nvcc, which need no GPU.
#include "kernels/cuda/nvrtc.h"

#include <gmock/gmock.h>

#include <set>

#include "kernels/cuda/source.h"
#include "kernels/cuda/steps/instructions.h"
#include "kernels/cuda/steps/nests.h"
#include "models/builtin.h"
#include "runtime/compile/launches.h"
#include "runtime/job/graphs.h"
#include "tests/gpu/machine_code.h"
#include "tests/kernels/builder.h"
#include "tests/support/ranks.h"

namespace weft::kernels::cuda {
namespace {

using enum DType;
using test::Builder;
using test::KernelCode;
using testing::HasSubstr;

constexpr int64_t kRows = 65536;

// With WEFT_TEST_CUBINS, the machine code is also left in that folder, for cuobjdump.
KernelCode code_of(const Call& call, const std::string& name, int architecture = 90) {
  const std::string cubin = compile(source_of(call), architecture);
  if (const char* folder = std::getenv("WEFT_TEST_CUBINS"))
    test::write_file(fmt::format("{}/{}.sm_{}.cubin", folder, name, architecture), cubin);
  return test::kernels_in(cubin).at(0);
}

bool is_generated(const Call& call) {
  const std::set<std::string> kinds = {"map", "reduce", "layer_norm", "layer_norm_gradient",
                                       "cross_entropy"};
  return kinds.contains(weft::name_of(call.kernel));
}

Call map_of(const Expr& expr, int inputs) {
  test::Cases cases;
  Builder map(cases, "", Map{expr});
  for (int i = 0; i < inputs; ++i) map.in(bf16, {kRows, 768});
  if (std::ranges::any_of(expr.terms, is_random, &Term::fn))
    map.counter({kRows, 768}, {768, 1}, 0).in(i32, {kRows, 768}, {}, {});
  map.out(bf16, {kRows, 768});
  return cases[0].call;
}

// Such a kernel has no loop, so each thread runs each instruction at most once.
double instructions_an_element(const Call& map, const std::string& name) {
  return static_cast<double>(code_of(map, name).instructions) /
         (nest_layout_of(map).unroll * kPack);
}

const Expr kDropout{{{Fn::input, {0}},
                     {Fn::coarse_uniform, {1, 2}},
                     {Fn::constant, {}, 0.1F},
                     {Fn::less, {1, 2}},
                     {Fn::constant, {}, 0},
                     {Fn::constant, {}, 1 / 0.9F},
                     {Fn::mul, {0, 5}},
                     {Fn::select, {3, 4, 6}}},
                    {7}};

TEST(GeneratedCode, CompilesEveryFunctionAndLoopForAmpereToo) {
  Expr expr{{{Fn::uniform, {3, 4}}, {Fn::coarse_uniform, {3, 4}}, {Fn::mul, {0, 1}}}};
  const auto last = [&] { return static_cast<int>(expr.terms.size()) - 1; };
  for (int i = 0; i < 5; ++i) {
    expr.terms.push_back({Fn::input, {i}});
    expr.terms.push_back({Fn::add, {last(), last() - 1}});
  }
  for (auto fn = static_cast<int>(Fn::neg); fn <= static_cast<int>(Fn::select); ++fn) {
    expr.terms.push_back({static_cast<Fn>(fn), {last(), 0, 1}});
  }
  expr.results = {last(), 0, 2};
  test::Cases cases;
  const Extents e = {5, 9};
  Builder(cases, "map", Map{expr})
      .in(f32, e)
      .in(bf16, e)
      .in(i32, e)
      .counter(e, {9, 1}, 0)
      .in(i32, e, {}, {})
      .out(f32, e)
      .out(bf16, e)
      .out(i32, e);
  Builder(cases, "along", Reduce{identity_expr(), Reduction::log_sum_exp, 1})
      .in(f32, e)
      .out(f32, {5});
  Builder(cases, "across", Reduce{identity_expr(), Reduction::max, 1})
      .in(f32, {9, 5000}, {{1, 0}}, {})
      .out(bf16, {9});
  for (const test::KernelCase& test : cases) {
    EXPECT_EQ(code_of(test.call, test.name, 80).architecture, 80) << test.name;
  }
}

// For an architecture that does not exist compile() gives PTX, which can be read.
TEST(GeneratedCode, LoadsFourPacksOfSixteenBytesAndDividesNothing) {
  const std::string code = compile(source_of(map_of({{{Fn::input}, {Fn::relu}}, {1}}, 1)), 99);
  EXPECT_EQ(test::count_of(code.substr(0, code.find("st.v4")), "ld.v4"), 4);
  EXPECT_EQ(test::count_of(code, "st.v4"), 4);
  for (const char* absent : {"div.", "bra", "ld.u16"})
    EXPECT_EQ(test::count_of(code, absent), 0) << absent;
}

TEST(GeneratedCode, ShowsTheCompilersComplaint) {
  EXPECT_THAT(test::error_of([] { compile("int x = y;", 90); }), HasSubstr("\"y\" is undefined"));
}

TEST(MachineCode, ShowsAFrame) {
  // Registers cannot be indexed, so the array has to live in the thread's frame.
  const char* indexes_an_array = R"(extern "C" __global__ void k(int* x, int n) {
    int seen[64] = {};
    for (int j = 0; j < n; ++j) x[j] = seen[x[j] % 64]++;
  })";
  EXPECT_EQ(test::kernels_in(compile(indexes_an_array, 90)).at(0).frame_bytes, 256);
}

TEST(MachineCode, OfDropoutHasAtMost20InstructionsAnElement) {
  const double each = instructions_an_element(map_of(kDropout, 1), "dropout");
  fmt::print("{:.1f} instructions an element, with the load and the store\n", each);
  EXPECT_LE(each, 20);
}

TEST(MachineCode, IsWhatTheForecastChargesFor) {
  const auto of = [](Fn fn) { return Expr{{{Fn::input}, {fn}}, {1}}; };
  for (const Expr& expr : {kDropout, of(Fn::relu), of(Fn::gelu_tanh), of(Fn::gelu_tanh_slope),
                           of(Fn::exp), of(Fn::erf), of(Fn::tanh), of(Fn::log)}) {
    const Call map = map_of(expr, 1);
    const std::string name = name_of(expr.terms[1].fn);
    const double counted = instructions_an_element(map, name);
    fmt::print("{}: {:.1f} instructions an element\n", name, counted);
    EXPECT_NEAR(instructions_of(map) / static_cast<double>(map.outputs[0].elements()), counted,
                0.3 * counted)
        << name;
  }
}

TEST(MachineCode, OfTheGeneratedKernelsOfAStepSpillsNothing) {
  const Catalog catalog{builtin_models()};
  std::set<std::string> seen;
  for (const Options& options :
       {Options{{{"model", "gpt2"}, {"precision", "bf16"}, {"batch", "64"}}, {{"layers", 2}}},
        Options{{{"model", "gpt2"}, {"precision", "bf16"}, {"batch", "64"}},
                {{"layers", 2}, {"dropout", 0}}},
        Options{{{"model", "lenet"}}}}) {
    const Job job = Job::for_training(catalog, options);
    const Programs programs = training_programs(job, job.target(1, 0, Backend::cuda));
    for (const Instruction& instruction : programs[kTrainingProgram].program.instructions) {
      for (const weft::Launch& launch :
           launches_of(std::get<Call>(instruction.work), Backend::cuda)) {
        if (!is_generated(launch.call) || !seen.insert(source_of(launch.call)).second) continue;
        const std::string name =
            fmt::format("{}_{}", seen.size(), weft::name_of(launch.call.kernel));
        EXPECT_EQ(code_of(launch.call, name).frame_bytes, 0)
            << name << " of " << instruction.origin;
      }
    }
  }
  EXPECT_GT(seen.size(), 15);
}

TEST(MachineCode, OfRowsOfAnyWidthSpillsNothing) {
  test::Cases cases;
  for (const auto& [type, width] :
       {std::pair{f32, 768}, {bf16, 1600}, {bf16, 4096}, {f32, 8192}, {bf16, 12288}}) {
    const Extents e = {kRows, width}, row = {width}, column = {kRows};
    Builder(cases, fmt::format("norm_{}", width), LayerNorm{})
        .in(type, e)
        .in(type, row)
        .in(type, row)
        .out(type, e)
        .out(f32, column)
        .out(f32, column);
    Builder(cases, fmt::format("norm_gradient_{}", width), LayerNormGradient{true, true})
        .in(type, e)
        .in(type, e)
        .in(type, row)
        .in(f32, column)
        .in(f32, column)
        .in(type, e)
        .out(type, e)
        .out(f32, row)
        .out(f32, row)
        .out(f32, row);
    Builder(cases, fmt::format("rms_gradient_{}", width),
            LayerNormGradient{.addend = true, .centered = false})
        .in(type, e)
        .in(type, e)
        .in(type, row)
        .in(f32, column)
        .in(type, e)
        .out(type, e)
        .out(f32, row);
  }
  for (const auto& [type, classes] : {std::pair{f32, 30522}, {bf16, 128256}}) {
    Builder(cases, fmt::format("cross_entropy_{}", classes), CrossEntropy{})
        .in(type, {8192, classes}, test::row_major(2, 64 - classes % 64), {})
        .in(i32, {8192})
        .in(f32, {8192})
        .out(f32, {8192})
        .out_in_place(0);
  }
  for (const test::KernelCase& test : cases)
    EXPECT_EQ(code_of(test.call, test.name).frame_bytes, 0) << test.name;
}

std::vector<KernelCode> hand_written_kernels() {
  std::vector<KernelCode> kernels =
      test::kernels_in(test::read_file(test::build_path("lib/libweft_cuda.so")));
  EXPECT_FALSE(kernels.empty()) << "the module's machine code cannot be read";
  std::erase_if(kernels, [](const KernelCode& kernel) { return kernel.architecture != 90; });
  return kernels;
}

TEST(MachineCode, OfTheHandWrittenKernelsSpillsNothing) {
  const std::vector<KernelCode> kernels = hand_written_kernels();
  if (kernels.empty()) GTEST_SKIP() << "this build has no code for sm_90";
  EXPECT_GT(kernels.size(), 30);
  for (const KernelCode& kernel : kernels) EXPECT_EQ(kernel.frame_bytes, 0) << kernel.name;
}

// A thread has 32 weights of a tile at depth 64, and 16 at depth 128. The loop over tiles is not
// unrolled, so the difference between two kernels' sizes bounds what dropout adds to a turn of it.
TEST(MachineCode, OfAttentionHasAtMost20InstructionsAWeightForDropout) {
  const std::vector<KernelCode> kernels = hand_written_kernels();
  if (kernels.empty()) GTEST_SKIP() << "this build has no code for sm_90";
  const auto size_of = [&](const std::string& part) {
    const auto is_it = [&](const KernelCode& kernel) {
      return kernel.name.find(part) != std::string::npos;
    };
    EXPECT_EQ(std::ranges::count_if(kernels, is_it), 1) << part;
    return static_cast<double>(std::ranges::find_if(kernels, is_it)->instructions);
  };
  for (const char* kernel : {"attend", "query_gradient", "key_gradient"}) {
    for (const int depth : {64, 128}) {
      const std::string name = fmt::format("{}ILi{}ELb", kernel, depth);
      const double each = (size_of(name + "1ELb0") - size_of(name + "0ELb0")) / (2048.0 / depth);
      fmt::print("{} at depth {}: {:.1f} instructions a weight\n", kernel, depth, each);
      EXPECT_LE(each, 20) << name;
    }
  }
}

}  // namespace
}  // namespace weft::kernels::cuda
