// Llama and its relatives: their folders, their plans, and the text that they generate.
#include <fmt/format.h>
#include <gmock/gmock.h>

#include "tests/models/plans.h"
#include "tests/support/gpus.h"

namespace weft::test {
namespace {

constexpr std::array kFamilies = {"llama", "mistral", "qwen2", "qwen3", "mixtral"};

class Llama : public Runs {
 protected:
  static std::filesystem::path case_of(const std::string& family) {
    return source_path("tests/reference/family-" + family);
  }

  static double loss_of(const std::filesystem::path& folder, const std::string& options = "") {
    return Json::parse(output_of(weft() + "eval --json --device cpu --set context=16 " + options +
                                 " --from " + quote(folder) + " --data " +
                                 quote(source_path("tests/reference/gpt/text.txt"))))
        .at("loss");
  }

  // A copy of a family's folder. A null in `changes` removes a field of its config.json.
  std::filesystem::path changed(const std::string& family, const char* changes) {
    std::filesystem::path folder = scratch / ("changed" + std::to_string(++copies_));
    copy(case_of(family) / "init", folder);
    Json config = Json::parse(read_file(folder / "config.json"));
    config.merge_patch(Json::parse(changes));
    write_file(folder / "config.json", config.dump());
    return folder;
  }

  static void expect_text(const std::string& family, const std::string& launcher,
                          const std::string& options, const char* field = "greedy") {
    const Json expected = Json::parse(read_file(case_of(family) / "case.json"));
    const std::vector<unsigned char> bytes = expected.at(field);
    EXPECT_EQ(output_of(launcher + weft() + "generate --tokens 20 --from " +
                        quote(case_of(family) / "init") + " --prompt " +
                        quote(expected.at("prompt")) + " " + options),
              std::string(bytes.begin(), bytes.end()) + "\n")
        << family << " " << options;
  }

 private:
  int copies_ = 0;
};

TEST_F(Llama, GeneratesTheTextOfTransformers) {
  for (const char* family : kFamilies) expect_text(family, "", "--device cpu");
  for (const char* layout : {"tensor", "key_position:all", "position:all", "embed:all"})
    expect_text("qwen2", "", std::string("--device cpu --mesh all:3 --layout ") + layout);
}

TEST_F(Llama, GeneratesThatTextOnGpus) {
  SKIP_WITHOUT_CUDA();
  expect_text("mistral", on_gpus(1), "--device cuda --mesh all:1");
}

TEST_F(Llama, BeamsFindTheTextOfTransformers) {
  for (const char* layout : {"all:1", "all:3 --layout batch:all", "all:2 --layout tensor",
                             "all:2 --layout experts:all", "all:2 --layout layers:all"}) {
    expect_text("mixtral", "", std::string("--beams 4 --device cpu --mesh ") + layout,
                "of_four_beams");
  }
  SKIP_WITHOUT_CUDA();
  expect_text("mixtral", on_gpus(1), "--beams 4 --device cuda --mesh all:1", "of_four_beams");
}

TEST_F(Llama, BeamsGoOnPastAFullContext) {
  const std::string generate =
      weft() + "generate --device cpu --beams 3 --set context=8 --tokens 12 --prompt warp --from " +
      quote(case_of("llama") / "init");
  const std::string found = output_of(generate);
  EXPECT_EQ(found.size(), 17);
  EXPECT_EQ(output_of(generate + " --mesh all:3 --layout batch:all"), found);
  expect_refusal(generate + " --top-k 5", {"--beams"});
}

TEST_F(Llama, MixtralsDispatchGrowsLinearly) {
  const auto flops = [&](int context) {
    return total(plan(fmt::format("--model mixtral --cluster h100:1 --batch 1 --set layers=1 --set "
                                  "embed=64 --set heads=2 --set kv_heads=2 --set ff=64 "
                                  "--set vocab=256 --set capacity=1 --set context={}",
                                  context)),
                 {"product"}, "flops");
  };
  EXPECT_EQ(flops(8192), 8 * flops(1024));
}

TEST_F(Llama, ACapacityDropsTokensOnlyWhereItIsShort) {
  const std::filesystem::path init = case_of("mixtral") / "init";
  // Two of four experts are chosen, so twice an even share is all tokens.
  EXPECT_EQ(loss_of(init, "--set capacity=2"), loss_of(init));
  EXPECT_GT(std::abs(loss_of(init, "--set capacity=0.5") - loss_of(init)), 1e-3);
}

TEST_F(Llama, AFullContextStartsAgainFromItsLaterHalf) {
  const std::string generate =
      weft() + "generate --device cpu --from " + quote(case_of("llama") / "init");
  const std::string whole =
      output_of(generate + " --set context=12 --tokens 6 --prompt 'The warp and'");
  // The thirteenth token does not fit. It and the six before it are then read into an empty cache.
  ASSERT_EQ(whole.size(), 19);
  write_file(scratch / "prompt.txt", whole.substr(6, 7));
  EXPECT_EQ(output_of(generate + " --tokens 5 --prompt-file " + quote(scratch / "prompt.txt")),
            whole.substr(6));
}

TEST_F(Llama, AnExportIsTheModelAgain) {
  for (const char* family : kFamilies) {
    const std::filesystem::path init = case_of(family) / "init", out = scratch / family;
    const std::string command = weft() + "export --from " + quote(init) + " --to " + quote(out);
    const double expected = loss_of(init);
    output_of(command);
    EXPECT_EQ(loss_of(out), expected) << family;
    // The folder has bf16 to begin with, so nothing is lost.
    output_of(command + " --dtype bf16 --shard-size 9KB");
    EXPECT_FALSE(exists(out / "model.safetensors"));
    EXPECT_EQ(loss_of(out), expected) << family;
    const Json config = Json::parse(read_file(out / "config.json"));
    const Json original = Json::parse(read_file(init / "config.json"));
    for (const char* field : {"model_type", "architectures", "dtype", "num_key_value_heads",
                              "max_position_embeddings", "sliding_window"})
      EXPECT_EQ(config.value(field, Json()), original.value(field, Json())) << family << field;
  }
}

TEST_F(Llama, ReadsTheConfigsOfTransformers4) {
  EXPECT_EQ(loss_of(changed("llama", R"({"rope_parameters": null, "rope_theta": 100, "rope_scaling":
      {"type": "llama3", "factor": 4, "low_freq_factor": 1, "high_freq_factor": 4,
       "original_max_position_embeddings": 32}})")),
            loss_of(case_of("llama") / "init"));
  const double windowed = loss_of(case_of("qwen2") / "init");
  EXPECT_EQ(loss_of(changed("qwen2", R"({"layer_types": null})")), windowed);
  const double unused =
      loss_of(changed("qwen2", R"({"layer_types": null, "use_sliding_window": false})"));
  EXPECT_NE(unused, windowed);
  EXPECT_EQ(loss_of(changed("qwen2", R"({"layer_types": null, "sliding_window": 16})")), unused);
}

TEST_F(Llama, RefusesVariantsByName) {
  for (const auto& [changes, word] : std::map<const char*, const char*>{
           {R"({"rope_parameters": {"rope_type": "yarn"}})", "yarn"},
           {R"({"rope_parameters": {"partial_rotary_factor": 0.5}})", "partial_rotary_factor"},
           {R"({"rope_parameters": {"rope_type": "llama3"}})", "lacks factor"},
           {R"({"layer_types": ["sliding_attention", "full_attention"]})", "layer_types"},
           {R"({"num_key_value_heads": 3})", "multiple of kv_heads"}}) {
    expect_refusal(weft() + "generate --prompt a --from " + quote(changed("qwen2", changes)),
                   {word});
  }
}

// Meta's published counts.
TEST_F(Llama, HasThePublishedNumbersOfParameters) {
  EXPECT_EQ(plan("--model llama3-1b --cluster h100:8").at("parameters"), 1'235'814'400);
  EXPECT_EQ(plan("--model llama3-8b --cluster h100:8").at("parameters"), 8'030'261'248);
  EXPECT_EQ(plan("--model llama3-70b --cluster h100:8").at("parameters"), 70'553'706'496);
  EXPECT_EQ(plan("--model llama3-405b --cluster h100:8").at("parameters"), 405'853'388'800);
}

TEST_F(Llama, OfEightBillionFits) {
  const std::string large = "--model llama3-8b --set context=8192 --precision bf16 ";
  const Json sharded = plan(large + "--batch 16 --cluster h100:2x8 --layout fsdp");
  const Json adapted = plan(large + "--batch 1 --cluster h100:1 --lora 16");
  for (const Json& planned : {sharded, adapted}) {
    EXPECT_LE(planned.at("memory_bytes"), 60e9);
    double copied = 0;
    for (const Json& launch : planned.at("launches")) {
      if (launch.at("kind") == "copy")
        copied += launch.at("count").get<double>() * launch.at("bytes").get<double>();
    }
    EXPECT_LT(copied, 2e9);
  }
}

TEST_F(Llama, MoreRanksThanKeyHeadsShareTheAttention) {
  const auto attention_flops = [](int gpus) {
    double sum = 0;
    const Json planned =
        plan("--model llama3-8b --set layers=1 --precision bf16 --layout tensor --cluster h100:" +
             std::to_string(gpus / 8) + "x8");
    for (const Json& launch : planned.at("launches")) {
      if (launch.at("kind") == "attention")
        sum += launch.at("count").get<double>() * launch.at("flops").get<double>();
    }
    return sum;
  };
  EXPECT_DOUBLE_EQ(attention_flops(16), attention_flops(8) / 2);
}

}  // namespace
}  // namespace weft::test
