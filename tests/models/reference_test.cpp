// The runs that PyTorch made in float64, under every strategy and on both back ends.
#include "tests/models/runs.h"

namespace weft::test {
namespace {

class Reference : public Runs {
 protected:
  // A case of $WEFT_TEST_DATA, on real data, or else the project's own tiny one.
  static std::filesystem::path find_case(const std::string& name) {
    return data_path("reference/" + name).value_or(source_path("tests/reference/" + name));
  }

  // Unless `whole`, the test pass is cut short, and so only the steps are compared.
  Trained expect_match(const std::filesystem::path& folder, const std::string& launcher,
                       const std::string& options, bool whole = false) {
    SCOPED_TRACE(folder.string() + ": " + launcher + options);
    const Json expected = Json::parse(read_file(folder / "case.json"));
    const auto field = [&](const char* key) { return expected.at(key).get<std::string>(); };
    const std::filesystem::path data = field("data").starts_with("./")
                                           ? folder / field("data")
                                           : data_path("data/" + field("data")).value();
    Trained trained = train(launcher + weft() + "train " + field("arguments") + " --init " +
                            quote(folder / field("init")) + " --data " + quote(data) +
                            (whole ? " " : " --test-limit 6 ") + options);
    const double tolerance = expected.at("tolerance");
    EXPECT_THAT(trained.losses,
                testing::Pointwise(testing::DoubleNear(tolerance),
                                   expected.at("losses").get<std::vector<double>>()));
    if (whole) {
      EXPECT_NEAR(trained.summary.at("test_loss"), expected.at("test_loss"), tolerance);
      if (expected.contains("test_accuracy")) {
        EXPECT_NEAR(trained.summary.at("test_accuracy"), expected.at("test_accuracy"), tolerance);
      }
      EXPECT_EQ(trained.summary.at("test_examples"), expected.at("test_examples"));
    }
    return trained;
  }

  void expect_strategies(const std::filesystem::path& folder, const std::string& launcher,
                         const std::string& device, bool whole = false) {
    const char* everything =
        "--mesh data:2,model:2 --micro-batches 4 --recompute --layout "
        "batch:data,embed:data,heads:model,ff:model,vocab:model,position:model";
    for (const char* options : {
             "--mesh data:4 --layout batch:data",
             "--mesh data:2 --layout batch:data,optimizer/embed:data",
             "--mesh data:4 --layout batch:data,embed:data",
             "--mesh model:2 --layout heads:model,ff:model,vocab:model",
             "--mesh model:3 --layout heads:model,ff:model,vocab:model,position:model",
             "--mesh context:3 --layout position:context",
             everything,
             "--mesh x:2,y:2 --layout embed:x,key_position:y,vocab:y,batch:x",
         }) {
      expect_match(folder, launcher, "--device " + device + " " + options, whole);
    }
  }

  void expect_pipelines(const std::filesystem::path& folder, bool whole = false) {
    for (const char* options : {
             "--mesh pipe:2 --layout layers:pipe --micro-batches 4",
             "--mesh pipe:3 --layout layers:pipe --micro-batches 2 --pipeline-chunks 2",
             "--mesh pipe:4 --layout layers:pipe --micro-batches 3",
             ("--mesh pipe:2,data:2 --layout pipeline+fsdp --micro-batches 3 --pipeline-chunks 2 "
              "--recompute"),
             "--mesh pipe:3,model:2 --layout pipeline+tensor",
             "--mesh pipe:2,data:2,model:2 --layout pipeline+zero1+sequence --micro-batches 2",
         }) {
      expect_match(folder, "", std::string("--device cpu ") + options, whole);
    }
  }

  // The larger case of $WEFT_TEST_DATA, if it is there, and the project's own.
  void expect_everywhere(const std::string& shared, const std::string& own) {
    for (const std::string& name : {shared, own}) {
      if (!exists(find_case(name) / "case.json")) continue;
      expect_match(find_case(name), "", "--device cpu", true);
      expect_strategies(find_case(name), "", "cpu", true);
      expect_pipelines(find_case(name), true);
    }
  }

  void expect_on_gpus(const std::filesystem::path& folder) {
    for (const char* options :
         {"--mesh all:1", "--mesh all:2 --layout fsdp", "--mesh all:2 --layout tensor",
          "--mesh pipe:2 --layout layers:pipe --micro-batches 2"}) {
      expect_match(folder, on_gpus(2), std::string("--device cuda ") + options, true);
    }
  }

  void expect_halves_loaded(const Trained& trained) const {
    const int examples = Json::parse(read_file(lenet / "case.json")).value("examples", 20 * 64);
    ASSERT_EQ(trained.summary.at("nodes").size(), 2);
    for (const Json& node : trained.summary.at("nodes"))
      EXPECT_EQ(node.at("examples_loaded"), examples / 2);
  }

  const std::filesystem::path lenet = find_case("lenet"), gpt = find_case("gpt");
};

TEST_F(Reference, TheProjectsOwnCases) {
  for (const char* folder : {"tests/reference/lenet", "tests/reference/gpt"}) {
    for (const char* options : {"--device cpu", "--device cpu --mesh all:2"})
      expect_match(source_path(folder), "", options, true);
  }
}

TEST_F(Reference, MuonSmoothingAndFreezingUnderEveryLayout) {
  for (const char* name : {"tests/reference/gpt-muon", "tests/reference/gpt-frozen"}) {
    for (const char* options : {"", "--check-numerics", "--mesh all:2 --layout zero1",
                                "--mesh all:3 --layout fsdp --micro-batches 2",
                                "--mesh data:2,model:2 --layout fsdp+tensor --recompute",
                                "--mesh x:2,y:2 --layout embed:x,vocab:y,position:y"}) {
      expect_match(source_path(name), "", std::string("--device cpu ") + options, true);
    }
  }
}

TEST_F(Reference, MuonSmoothingAndFreezingOnGpus) {
  SKIP_WITHOUT_CUDA();
  expect_match(source_path("tests/reference/gpt-muon"), on_gpus(2) + on_ranks(2),
               "--device cuda --layout tensor", true);
  expect_match(source_path("tests/reference/gpt-frozen"), on_gpus(1),
               "--device cuda --mesh all:1 --check-numerics", true);
}

TEST_F(Reference, LenetOnOneToFourRanks) {
  expect_match(lenet, "", "--device cpu", true);
  expect_match(lenet, on_ranks(2), "--device cpu", true);
  expect_match(lenet, on_ranks(3), "--device cpu --layout hidden:all,filters2:all");
  expect_match(lenet, on_ranks(4),
               "--device cpu --mesh x:2,y:2 --layout batch:x,filters1:y,classes:y");
}

TEST_F(Reference, LenetSplitInSpace) {
  expect_match(lenet, on_ranks(4), "--device cpu --mesh x:2,y:2 --layout rows:x,cols:y");
  // The second convolution's window of 5 rows spans three blocks of 2.
  expect_match(lenet, on_ranks(6), "--device cpu --mesh x:6,y:1 --layout rows:x,cols:y");
}

TEST_F(Reference, LenetOnTwoHostsOfEightRanks) {
  SKIP_WITHOUT_HOSTS();
  expect_halves_loaded(
      expect_match(lenet, on_hosts(2, 8),
                   "--device cpu --mesh data:2,model:8 --layout batch:data,hidden:model"));
}

TEST_F(Reference, LenetOnTwoHostsOfEightEmulatedGpus) {
  SKIP_WITHOUT_HOSTS();
  SKIP_WITHOUT_CUDA();
  const Trained trained =
      expect_match(lenet, on_hosts(2, 8) + on_emulated_gpus(8),
                   "--mesh data:2,model:8 --layout batch:data,hidden:model,batch:model");
  EXPECT_EQ(trained.summary.at("device"), "cuda");
  expect_halves_loaded(trained);
}

TEST_F(Reference, GptUnderEveryStrategy) {
  expect_match(gpt, "", "--device cpu", true);
  expect_strategies(gpt, "", "cpu");
}

TEST_F(Reference, GptAndLlamaUnderPipelines) {
  expect_pipelines(gpt);
  expect_pipelines(data_path("reference/llama") ? find_case("llama")
                                                : source_path("tests/reference/family-llama"));
}

TEST_F(Reference, LoraMuonAndRecordsUnderAPipeline) {
  const std::string options = "--device cpu --mesh pipe:3 --layout layers:pipe --micro-batches 2";
  for (const char* name : {"family-lora", "gpt-muon", "gpt-frozen"})
    expect_match(source_path("tests/reference") / name, "", options, true);
  for (const std::string name : {"llama-completions", "llama-documents"}) {
    if (data_path("reference/" + name)) expect_match(find_case(name), "", options, true);
  }
}

TEST_F(Reference, GptUnderAPipelineOnTwoHostsOfEightEmulatedGpus) {
  SKIP_WITHOUT_HOSTS();
  SKIP_WITHOUT_CUDA();
  const Trained trained =
      expect_match(source_path("tests/reference/gpt"), on_hosts(2, 8) + on_emulated_gpus(8),
                   "--mesh pipe:2,data:2,model:4 --layout pipeline+zero1+sequence --micro-batches "
                   "2 --pipeline-chunks 2");
  EXPECT_EQ(trained.summary.at("device"), "cuda");
}

TEST_F(Reference, BothOnOneGpu) {
  SKIP_WITHOUT_CUDA();
  // Whole test passes would take the emulator minutes.
  for (const auto& folder : {lenet, gpt})
    expect_match(folder, on_gpus(1), "--device cuda --mesh all:1", real_gpus() > 0);
}

TEST_F(Reference, GptOnTwoGpus) {
  SKIP_WITHOUT_CUDA();
  for (const char* layout : {"fsdp", "tensor"})
    expect_match(gpt, on_gpus(2) + on_ranks(2), std::string("--device cuda --layout ") + layout);
}

TEST_F(Reference, GptUnderEveryStrategyOnGpus) {
  SKIP_WITHOUT_CUDA();
  expect_strategies(gpt, on_gpus(4), "cuda");
}

TEST_F(Reference, LlamaAndItsRelatives) {
  for (const std::string family : {"llama", "mistral", "qwen2", "qwen3"}) {
    for (const char* options :
         {"", "--check-numerics", "--mesh all:4 --layout tensor --micro-batches 2",
          "--mesh x:2,y:2 --layout position:x,head_dim:y"}) {
      expect_match(source_path("tests/reference/family-" + family), "",
                   std::string("--device cpu ") + options, true);
    }
  }
}

TEST_F(Reference, LoraUnderEveryStrategy) {
  const std::filesystem::path lora = source_path("tests/reference/family-lora");
  expect_match(lora, "", "--device cpu", true);
  expect_strategies(lora, "", "cpu", true);
}

TEST_F(Reference, LoraAndAWindowOnGpus) {
  SKIP_WITHOUT_CUDA();
  expect_match(source_path("tests/reference/family-lora"), on_gpus(2),
               "--device cuda --mesh all:2 --layout fsdp", true);
  expect_match(source_path("tests/reference/family-qwen2"), on_gpus(1),
               "--device cuda --mesh all:1", true);
}

TEST_F(Reference, LlamaOnTextAndRecordsUnderEveryStrategy) {
  if (!data_path("reference/llama")) GTEST_SKIP() << "$WEFT_TEST_DATA has no reference/llama";
  for (const std::string name : {"llama", "llama-completions", "llama-documents"}) {
    expect_match(find_case(name), "", "--device cpu", true);
    expect_strategies(find_case(name), "", "cpu", name != "llama");
  }
}

TEST_F(Reference, LlamaOnTextAndRecordsOnGpus) {
  SKIP_WITHOUT_CUDA();
  if (!data_path("reference/llama")) GTEST_SKIP() << "$WEFT_TEST_DATA has no reference/llama";
  expect_match(find_case("llama"), on_gpus(2), "--device cuda --mesh all:2 --layout fsdp");
  expect_match(find_case("llama-completions"), on_gpus(2),
               "--device cuda --mesh all:2 --layout tensor --micro-batches 2", true);
  expect_match(find_case("llama-documents"), on_gpus(2),
               "--device cuda --mesh all:2 --layout context", true);
}

TEST_F(Reference, T5UnderEveryStrategy) { expect_everywhere("t5", "t5-gated"); }
TEST_F(Reference, BertOnLabelsUnderEveryStrategy) {
  expect_everywhere("bert-labels", "bert-pairs");
}

TEST_F(Reference, MixtralUnderEveryStrategy) {
  expect_everywhere("", "family-mixtral");
  for (const char* options : {"--mesh all:4 --layout batch:all,experts:all",
                              "--mesh x:3,y:2 --layout experts:x,ff:y,position:x"}) {
    expect_match(find_case("family-mixtral"), "", std::string("--device cpu ") + options, true);
  }
}

TEST_F(Reference, T5BertAndMixtralOnGpus) {
  SKIP_WITHOUT_CUDA();
  for (const char* name : {"t5", "t5-gated", "bert-labels", "bert-pairs", "family-mixtral"}) {
    if (exists(find_case(name))) expect_on_gpus(find_case(name));
  }
}

TEST_F(Reference, ResnetsSplitInEveryWay) {
  for (const char* name : {"resnet", "resnet-basic"}) {
    if (!exists(find_case(name))) continue;
    expect_match(find_case(name), "", "--device cpu", true);
    for (const char* options :
         {"all:3", "all:4 --layout fsdp --recompute", "all:3 --layout filters:all,classes:all",
          "x:2,y:3 --layout rows:x,cols:y", "x:2,y:2 --layout batch:x,channels:y"}) {
      expect_match(find_case(name), "", std::string("--device cpu --mesh ") + options);
    }
  }
}

TEST_F(Reference, VitUnderEveryStrategy) {
  const std::filesystem::path vit = find_case("vit");
  for (const char* options :
       {"all:1", "all:3 --layout fsdp --recompute", "x:2,y:2 --layout fsdp+tensor",
        "all:3 --layout tensor", "all:2 --layout sequence", "all:2 --layout context",
        "all:4 --layout auto", "x:2,y:2 --layout rows:x,position:y,classes:y"}) {
    expect_match(vit, "", std::string("--device cpu --mesh ") + options, true);
  }
  expect_pipelines(vit, true);
}

TEST_F(Reference, ResnetsAndVitOnGpus) {
  SKIP_WITHOUT_CUDA();
  expect_on_gpus(find_case("vit"));
  for (const char* name : {"resnet", "resnet-basic"}) {
    for (const char* options : {"all:1", "all:2", "all:2 --layout rows:all"}) {
      if (exists(find_case(name)))
        expect_match(find_case(name), on_gpus(2), std::string("--device cuda --mesh ") + options);
    }
  }
}

TEST_F(Reference, LenetLearnsMnistInTwoHundredSteps) {
  if (!data_path("data/mnist")) GTEST_SKIP() << "$WEFT_TEST_DATA has no data/mnist";
  const Trained trained =
      train(on_ranks(2) + weft() + "train --model lenet --device cpu --steps 200 --data " +
            quote(data_path("data/mnist").value()));
  EXPECT_GE(trained.summary.at("test_accuracy"), 0.9506);
}

}  // namespace
}  // namespace weft::test
