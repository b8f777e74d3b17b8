// The commands around training, and what they say to bad input.
#include <fmt/core.h>

#include "tests/models/runs.h"

namespace weft::test {
namespace {

using testing::HasSubstr;

class Commands : public Runs {
 protected:
  static void expect_refusal(const std::string& command, const std::vector<std::string>& words) {
    const Outcome outcome = run(command);
    EXPECT_EQ(outcome.status, 2) << command << "\n" << outcome.err;
    for (const std::string& word : words)
      EXPECT_EQ(count_of(outcome.err, word), 1) << word << " in " << outcome.err;
  }
  static Json plan(const std::string& options) {
    return Json::parse(output_of(weft() + "plan --json " + options));
  }

  // By their axes, without the scalars.
  static std::map<std::string, int64_t> all_reduced(const Json& planned) {
    std::map<std::string, int64_t> elements;
    for (const Json& entry : planned.at("collectives")) {
      EXPECT_EQ(entry.at("kind"), "all_reduce");
      if (entry.at("elements") > 1)
        elements[entry.at("axes").dump()] += entry.at("elements").get<int64_t>();
    }
    return elements;
  }
};

TEST_F(Commands, RefuseBadOptionsOnceOnAnyNumberOfRanks) {
  const std::string lenet =
      weft() + "train --model lenet --device cpu --out " + quote(scratch / "none") + images;
  expect_refusal(on_ranks(3) + lenet + "--layout btach:all", {"'btach'", "Did you mean 'batch'"});
  expect_refusal(on_ranks(2) + lenet + "--mesh x:16", {"16 devices", "there are 2 ranks"});
  expect_refusal(lenet + "--mesh x:0", {"'x:0'"});
  expect_refusal(lenet + "--btach 4", {"no option --btach", "mean '--batch'"});
  expect_refusal(lenet + "--batch 1.5", {"--batch is '1.5'"});
  expect_refusal(lenet + "--set hiden=4", {"mean 'hidden'"});
  expect_refusal(lenet + "--target-accuracy 99", {"from 0 to 1"});
  expect_refusal(lenet + "--batch-size 4", {"mean '--batch'"});
  expect_refusal(lenet + "--precision fp16", {"mean 'bf16'"});
  expect_refusal(lenet + "--layout atuo", {"'atuo' is neither auto"});
  expect_refusal(lenet + "--steps", {"--steps needs a value"});
  expect_refusal(lenet + "--out --resume", {"--out needs a value"});
  expect_refusal(weft() + "plan --model gpt2-xl --batch 512 --micro-batches 512 --cluster h100:1",
                 {"fewer --micro-batches"});
  expect_refusal(weft() + "trian", {"mean 'train'"});
  EXPECT_FALSE(std::filesystem::exists(scratch / "none"));
}

TEST_F(Commands, HaveHelpWithExamples) {
  for (const std::string command : {"train", "eval", "generate", "export", "plan", "bench"}) {
    EXPECT_THAT(output_of(weft() + command + " --help"), HasSubstr("Examples:\n  weft " + command));
  }
}

TEST_F(Commands, SavedSettingsReproduceARunAndOptionsOverrideThem) {
  const Trained first =
      train(weft() +
            "train --model mlp --set hidden=9 --batch 8 --steps 3 --seed 5 --lr 0.3 --device cpu" +
            images);
  const std::string again = weft() + "train --config " + first.folder + "/settings.txtpb";
  expect_same(train(again), first, 0);
  EXPECT_EQ(train(again + " --epochs 1").losses.size(), 6);

  write_file(scratch / "saved.txt",
             "\xEF\xBB\xBF# A title\r\nmodel: \"mlp\"\r\n\r\nset: \"hidden=9\"; batch: 8\r\nsteps: "
             "3\r\nseed: 5\r\nlr: 0.3\r\n");
  expect_same(
      train(weft() + "train --device cpu --config " + quote(scratch / "saved.txt") + images), first,
      0);
  write_file(scratch / "wrong.txt", "model: \"mlp\"\nbtach: 8\n");
  expect_refusal(weft() + "train --config " + quote(scratch / "wrong.txt"),
                 {"line 2", "mean 'batch'"});
  write_file(scratch / "wrong.txt", "model: \"mlp\"\n\noptimizer: \"adam\"\n");
  expect_refusal(weft() + "train --config " + quote(scratch / "wrong.txt"),
                 {"line 3", "mean 'adamw'"});
}

TEST_F(Commands, StopAtTheTargetAccuracy) {
  const Trained trained = train(
      weft() +
      "train --model gpt-mini --steps 400 --target-accuracy 0.5 --test-every 10 --device cpu" +
      text);
  EXPECT_GE(trained.summary.at("test_accuracy"), 0.5);
  EXPECT_LT(trained.summary.at("steps"), 400);
  EXPECT_GT(trained.summary.at("seconds_to_target"), 0);
}

TEST_F(Commands, ExportedModelsEvaluateAndGenerateLikeTheirRuns) {
  const Trained trained =
      train(weft() + "train --model gpt-mini --steps 150 --lr 0.01 --device cpu" + text);
  const std::string exported = quote(scratch / "exported");
  output_of(weft() + "export --from " + trained.folder + " --to " + exported);
  const std::string split = " --device cpu --mesh all:2 --layout heads:all,ff:all,vocab:all";
  for (const std::string& from : {trained.folder, exported + split}) {
    const Json tested = Json::parse(output_of(weft() + "eval --json --data " +
                                              quote(scratch / "text.txt") + " --from " + from));
    EXPECT_NEAR(tested.at("loss"), trained.summary.at("test_loss"), 1e-5);
    EXPECT_EQ(tested.at("examples"), trained.summary.at("test_examples"));
    EXPECT_THAT(output_of(weft() + "generate --tokens 30 --prompt 'warp 4 w' --from " + from),
                testing::StartsWith("warp 4 weft\nwarp "));
  }
  const std::string sample =
      weft() + "generate --prompt w --temperature 2 --top-k 9 --from " + exported;
  EXPECT_EQ(output_of(sample), output_of(sample + split));
  EXPECT_NE(output_of(sample), output_of(sample + " --seed 1"));

  expect_refusal(weft() + "generate --prompt w --set ff=41 --from " + exported,
                 {"'transformer.h.0.mlp.c_fc.weight'", "[24, 40]", "[24, 41]"});
  write_file(scratch / "exported/config.json", R"({"model_type": "llama"})");
  expect_refusal(weft() + "generate --prompt w --from " + exported, {"llama"});
}

TEST_F(Commands, PlanCountsTheElementsOfAnMlp) {
  using Sums = std::map<std::string, int64_t>;
  const std::string mlp = "--model mlp --batch 256 --cluster h100:4 ";
  EXPECT_EQ(all_reduced(plan(mlp + "--layout batch:all")), (Sums{{R"(["all"])", 5'824'522}}));
  EXPECT_EQ(all_reduced(plan(mlp + "--layout hidden1:all")), (Sums{{R"(["all"])", 524'288}}));
  EXPECT_EQ(all_reduced(plan(mlp + "--mesh rows:2,cols:2 --layout batch:rows,hidden1:cols")),
            (Sums{{R"(["cols"])", 262'144}, {R"(["rows"])", 2'923'530}}));
}

TEST_F(Commands, PlanIsWhatARunAllocatesAndIssues) {
  const std::string options =
      "--model gpt-mini --mesh x:2,y:2 --layout batch:x,embed:x,ff:y,position:y --steps 1" + text;
  const Trained trained = train(weft() + "train --profile --device cpu " + options);
  const Json planned = plan("--cluster cpu:4 " + options);
  EXPECT_EQ(planned.at("memory_bytes"), trained.summary.at("memory_bytes"));
  Json issued = Json::array();
  const Json trace = Json::parse(read_file(scratch / "run1/trace.json"));
  for (const Json& event : trace.at("traceEvents")) {
    if (event.at("pid") != 0 || event.at("ph") != "X" || !event.at("args").contains("tensors"))
      continue;
    for (const Json& tensor : event.at("args").at("tensors")) issued.push_back(tensor);
  }
  ASSERT_EQ(issued.size(), planned.at("collectives").size());
  for (size_t i = 0; i < issued.size(); ++i)
    EXPECT_EQ(issued[i], planned.at("collectives")[i].at("tensor"));
  SKIP_WITHOUT_CUDA();
  EXPECT_EQ(plan("--cluster h100:4 " + options).at("memory_bytes"),
            train(with_gpus(4) + weft() + "train " + options).summary.at("memory_bytes"));
}

TEST_F(Commands, PlanPredictsPublishedRunsWithinAFifth) {
  struct Published {
    int layers, embed, heads;
    std::string cluster;
    int batch, context;
    std::string options;
    double seconds;
  };
  const std::string zero = "--layout batch:all,optimizer/embed:all";
  const std::string fsdp = "--layout batch:all,embed:all";
  for (const Published& published : std::vector<Published>{
           {12, 768, 12, "a100:1x8", 512, 1024, zero, 0.30},
           {24, 1024, 16, "a100:1x8", 512, 1024, zero, 0.82},
           {48, 1600, 25, "h100:1x8", 1024, 1024, zero + " --micro-batches 8", 2.80},
           {24, 2048, 16, "h100:1x8", 112, 2048, fsdp, 0.631},
           {24, 2048, 16, "h100:8x8", 1280, 2048, fsdp, 0.922},
           {32, 4096, 32, "h100:1x8", 48, 2048, fsdp, 1.155},
           {32, 4096, 32, "h100:64x8", 3072, 2048, fsdp, 1.271},
           {40, 5120, 40, "h100:8x8", 128, 2048, fsdp, 0.853}}) {
    const std::string options = fmt::format(
        "--model gpt2 --precision bf16 --set dropout=0 --set layers={} --set embed={} --set "
        "heads={} --cluster {} --batch {} --set context={} {}",
        published.layers, published.embed, published.heads, published.cluster, published.batch,
        published.context, published.options);
    const double predicted = plan(options).at("step_ms").get<double>() / 1e3;
    fmt::print("{:.3f} s predicted, {} published\n", predicted, published.seconds);
    EXPECT_NEAR(predicted, published.seconds, 0.2 * published.seconds) << options;
  }
}

TEST_F(Commands, AutoKeepsTensorParallelismInsideANode) {
  write_file(scratch / "slow.txtpb", "preset: \"h100:2x8\"\nbetween_nodes { bandwidth: 1e9 }\n");
  const Json planned = plan(
      "--model gpt2 --set layers=32 --set embed=4096 --set heads=32 --batch 32 --precision bf16 "
      "--layout auto --cluster " +
      quote(scratch / "slow.txtpb"));
  EXPECT_THAT(planned.at("mesh").get<std::string>(),
              testing::MatchesRegex("data:[248],model:[248]"));
  EXPECT_THAT(planned.at("layout").get<std::string>(), HasSubstr("ff:model"));
  EXPECT_TRUE(planned.at("fits"));
}

TEST_F(Commands, AutoSplitsAWideModelAndALargeBatch) {
  const std::string mlp = "--model mlp --cluster cpu:2 --layout auto ";
  EXPECT_THAT(plan(mlp + "--set hidden=4096 --batch 8").at("layout").get<std::string>(),
              HasSubstr("hidden1:model"));
  EXPECT_THAT(plan(mlp + "--set hidden=64 --batch 8192").at("layout").get<std::string>(),
              testing::StartsWith("batch:data"));
  const std::string command =
      weft() + "train --model lenet --batch 8 --steps 3 --device cpu" + images;
  expect_same(train(on_ranks(4) + command + "--layout auto"), train(command));
}

TEST_F(Commands, FsdpKeepsAQuarterOfTheStateOnEachOfFourRanks) {
  const auto state = [](const std::string& options) {
    const Json planned = plan("--model gpt2 " + options);
    return planned.at("parameter_bytes").get<double>() +
           planned.at("optimizer_bytes").get<double>();
  };
  EXPECT_LE(state("--cluster cpu:4 --layout batch:all,embed:all"), 0.26 * state("--cluster cpu:1"));
}

TEST_F(Commands, TrainSaysWhatIsTooLargeAndWhatWouldFit) {
  SKIP_WITHOUT_CUDA();
  expect_refusal("env WEFT_EMULATOR_MEMORY=400000000 " + with_emulated_gpus(4) + weft() +
                     "train --model mlp --set hidden=7000 --batch 8" + images,
                 {"not enough memory", "optimizer state", "This would fit: --mesh"});
}

}  // namespace
}  // namespace weft::test
