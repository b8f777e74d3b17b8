// T5: the text that it generates, its folders, its sizes, and learning from plain text.
#include "tests/models/plans.h"

namespace weft::test {
namespace {

class T5 : public Runs {
 protected:
  void expect_texts(const std::string& launcher, const std::string& options, size_t most) const {
    const Json generated = Json::parse(read_file(gated / "case.json")).at("generated");
    for (size_t i = 0; i < std::min(most, generated.size()); ++i) {
      const Json& expected = generated[i];
      EXPECT_EQ(output_of(launcher + weft() + "generate --tokens 20 --from " +
                          quote(gated / "init") + " --prompt " + quote(expected.at("prompt")) +
                          " --beams " + expected.at("beams").dump() + " " + options),
                expected.at("text").get<std::string>() + "\n")
          << expected << " " << options;
    }
  }

  double loss_of(const std::string& from) const {
    return Json::parse(output_of(weft() + "eval --json --device cpu --from " + from + pairs))
        .at("loss");
  }

  const std::filesystem::path gated = source_path("tests/reference/t5-gated");
  const std::string pairs = " --data " + quote(gated / "data") + " ";
};

TEST_F(T5, GeneratesTheTextOfTransformers) {
  expect_texts("", "--device cpu", SIZE_MAX);
  for (const char* layout : {"tensor", "batch:all", "key_position:all", "layers:all"})
    expect_texts("", std::string("--device cpu --mesh all:3 --layout ") + layout, 2);
}

TEST_F(T5, GeneratesThatTextOnGpus) {
  SKIP_WITHOUT_CUDA();
  expect_texts(on_gpus(1), "--device cuda --mesh all:1", 2);
}

TEST_F(T5, AnExportIsTheModelAgain) {
  const Trained trained =
      train(weft() + "train --device cpu --steps 2 --init " + quote(gated / "init") + pairs);
  output_of(weft() + "export --from " + trained.folder + " --to " + quote(scratch / "out"));
  EXPECT_NEAR(loss_of(quote(scratch / "out")), trained.summary.at("test_loss"), 1e-6);
  const Json config = Json::parse(read_file(scratch / "out/config.json"));
  const Json original = Json::parse(read_file(gated / "init/config.json"));
  for (const char* field : {"architectures", "feed_forward_proj", "num_decoder_layers", "d_kv"})
    EXPECT_EQ(config.at(field), original.at(field)) << field;
}

TEST_F(T5, HasThePublishedNumbersOfParameters) {
  for (const auto& [model, parameters] : std::map<std::string, int64_t>{
           {"t5-small", 60'506'624}, {"t5-base", 222'903'552}, {"t5-11b", 11'307'321'344}}) {
    EXPECT_EQ(plan("--cluster h100:8 --layout fsdp --model " + model).at("parameters"), parameters);
  }
}

TEST_F(T5, LearnsFromPlainTextTheSameOnAnyMesh) {
  const std::string command =
      weft() + "train --model t5-mini --device cpu --batch 6 --steps 8 --set dropout=0.1" + text;
  const Trained one = train(command);
  EXPECT_LT(one.losses.back(), one.losses.front() - 0.5);
  expect_same(train(command + "--mesh x:2,y:2 --layout batch:x,heads:y,vocab:y"), one);
  expect_same(train(command + "--mesh pipe:3 --layout layers:pipe --micro-batches 2"), one);
  expect_same(train(command + "--precision bf16"), one, 0.05);
}

TEST_F(T5, RefusesWhatItCannotLearnOrWrite) {
  const std::string init = quote(gated / "init");
  expect_refusal(weft() + "generate --device cpu --chat --prompt a --from " + init, {"--chat"});
  expect_refusal(weft() + "train --device cpu --task next-token --init " + init + pairs,
                 {"next-token"});
  write_file(scratch / "news.csv", "text,summary\nwarp,weft\n");
  expect_refusal(
      weft() + "train --device cpu --init " + init + " --data " + quote(scratch / "news.csv"),
      {"--fields source=text,target=summary"});
}

}  // namespace
}  // namespace weft::test
