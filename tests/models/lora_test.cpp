// --lora: what its checkpoints hold, and its way in and out of other runs and exports.
#include <gmock/gmock.h>

#include "runtime/checkpoint/checkpoint.h"
#include "runtime/files/safetensors.h"
#include "tests/models/runs.h"

namespace weft::test {
namespace {

class Lora : public Runs {
 protected:
  Lora() { copy(source_path("tests/reference/family-llama/init"), base); }

  std::string tuning(const std::string& options) const {
    return weft() + "train --init " + quote(base) + data +
           "--batch 6 --lr 0.02 --schedule constant --lora 2 " + options;
  }

  double loss_of(const std::string& folder) const {
    return Json::parse(output_of(weft() + "eval --json --from " + folder + data)).at("loss");
  }

  const std::filesystem::path base = scratch / "base", kept = scratch / "kept";
  const std::string data = " --device cpu --set context=16 --data " +
                           quote(source_path("tests/reference/gpt/text.txt")) + " ";
};

TEST_F(Lora, ACheckpointHoldsOnlyAdaptersAndResumesWithTheSameBits) {
  for (const std::string precision : {"fp32", "bf16"}) {
    const Trained whole = train(tuning("--steps 6 --precision " + precision));
    const std::filesystem::path out = scratch / precision;
    output_of(tuning("--steps 3 --precision " + precision + " --out " + quote(out)));
    const Checkpoint checkpoint(list_checkpoints(out).back());
    for (const SavedTensor& tensor : checkpoint.tensors())
      EXPECT_THAT(tensor.name, testing::ContainsRegex("lora_|weft_steps"));
    const std::string resume = weft() + "train --resume --steps 6 --out " + quote(out);
    expect_refusal(resume + " --lora-alpha 1", {"--lora-alpha was 4 and is now 1"});
    output_of(resume);
    EXPECT_EQ(Json::parse(read_file(out / "summary.json")).at("test_loss"),
              whole.summary.at("test_loss"));
  }
}

TEST_F(Lora, FrozenWeightsTakeHalfTheMemoryInBf16) {
  const auto memory = [](const std::string& precision) {
    return Json::parse(output_of(weft() +
                                 "plan --json --model llama3-1b --set context=2 --batch 1 --lora 1 "
                                 "--cluster h100:1 --precision " +
                                 precision))
        .at("memory_bytes")
        .get<double>();
  };
  EXPECT_NEAR(memory("fp32") - memory("bf16"), 2 * 1.236e9, 0.03e9);
}

TEST_F(Lora, MergedWeightsGiveTheAdaptedLoss) {
  const Trained tuned = train(tuning("--steps 6 --mesh all:2 --layout fsdp"));
  const double expected = tuned.summary.at("test_loss");
  EXPECT_LT(expected, loss_of(quote(base)) - 0.1);
  EXPECT_NEAR(loss_of(tuned.folder), expected, 1e-5);
  output_of(weft() + "export --from " + tuned.folder + " --to " + quote(kept));
  EXPECT_NEAR(loss_of(quote(kept)), expected, 1e-5);
  const std::string generate = weft() + "generate --device cpu --prompt warp --tokens 12 --from ";
  EXPECT_EQ(output_of(generate + tuned.folder), output_of(generate + quote(kept)));

  // Another run starts from the merged weights, or goes on with the adapters.
  const std::string next = weft() + "train --steps 0 --init " + tuned.folder + data;
  for (const char* options : {"--mesh all:3 --layout tensor", "--lora 2"}) {
    const Trained started = train(next + options);
    EXPECT_NEAR(started.summary.at("test_loss"), expected, 1e-5) << options;
    EXPECT_NEAR(loss_of(started.folder), expected, 1e-5) << options;
  }
  expect_refusal(next + "--lora 4 --out " + quote(scratch / "other"), {"--lora 2 --lora-alpha 4"});
}

TEST_F(Lora, AnAdapterHasTheNamesAndShapesOfPeft) {
  const Trained tuned = train(tuning("--steps 1"));
  const std::string command = weft() + "export --from " + tuned.folder + " --to ";
  output_of(command + quote(kept) + " --adapter");
  const Json config = Json::parse(read_file(kept / "adapter_config.json"));
  EXPECT_EQ(config.at("r"), 2);
  EXPECT_EQ(config.at("lora_alpha"), 4);
  EXPECT_EQ(config.at("base_model_name_or_path"), base.string());
  EXPECT_EQ(config.at("target_modules"),
            Json({"down_proj", "gate_proj", "k_proj", "o_proj", "q_proj", "up_proj", "v_proj"}));
  const TensorFiles files(kept / "adapter_model.safetensors");
  EXPECT_EQ(files.names().size(), 2 * 7 * 2);
  const std::string layer = "base_model.model.model.layers.1.self_attn.o_proj.";
  EXPECT_THAT(files.find(layer + "lora_A.weight")->shape, testing::ElementsAre(2, 32));
  EXPECT_THAT(files.find(layer + "lora_B.weight")->shape, testing::ElementsAre(16, 2));

  expect_refusal(command + quote(kept), {"a folder each"});
  expect_refusal(weft() + "generate --prompt a --from " + quote(kept), {"holds a PEFT adapter"});
  expect_refusal(command + quote(base), {"frozen weights"});
  expect_refusal(weft() + "export --adapter --from " + quote(base) + " --to " + quote(kept),
                 {"trained with --lora"});
}

TEST_F(Lora, AMovedOrChangedBaseIsNamed) {
  const std::filesystem::path out = scratch / "run";
  output_of(tuning("--steps 2 --out " + quote(out)));
  const double expected = loss_of(quote(out));
  const std::string eval = weft() + "eval --from " + quote(out) + data;
  rename(base, kept);
  expect_refusal(eval, {"is gone", (out / "base").string()});
  output_of(weft() + "export --from " +
            train(weft() + "train --steps 1 --init " + quote(kept) + data).folder + " --to " +
            quote(base));
  expect_refusal(eval, {"has other weights"});
  create_directory_symlink(kept, out / "base");
  EXPECT_EQ(loss_of(quote(out)), expected);
}

// These have no file to start from, so their checkpoints hold all weights.
TEST_F(Lora, ServesOtherModelsOnAnyLayout) {
  for (const std::string model : {"gpt-mini", "gpt-mini --set experts=2", "bert-mini"}) {
    const std::string command =
        weft() + "train --device cpu --batch 4 --steps 3 --lr 0.02 --lora 2 --model " + model +
        text;
    const Trained alone = train(command);
    const Trained split = train(command + "--mesh data:2,model:2 --layout fsdp+tensor --recompute");
    expect_same(split, alone);
    const Trained merged =
        train(weft() + "train --device cpu --batch 4 --steps 0 --init " + split.folder + text);
    EXPECT_NEAR(merged.summary.at("test_loss"), alone.summary.at("test_loss"), 2e-5) << model;
  }
  expect_refusal(weft() + "plan --model lenet --lora 2", {"inside numbered scopes"});
  expect_refusal(weft() + "plan --model gpt-mini --lora-alpha 2", {"needs --lora"});
}

}  // namespace
}  // namespace weft::test
