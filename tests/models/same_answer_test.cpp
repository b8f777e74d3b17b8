// Any mesh gives the answer of one rank.
#include "tests/models/runs.h"
#include "tests/runtime/data/samples.h"

namespace weft::test {
namespace {

class SameAnswer : public Runs {
 protected:
  void expect_like_one_rank(const std::string& command, const std::vector<std::string>& variants) {
    const std::string on_cpus = command + " --device cpu ";
    const Trained alone = train(on_cpus);
    for (const std::string& options : variants) expect_same(train(on_cpus + options), alone);
  }
};

TEST_F(SameAnswer, WhenRanksHaveNothingOfAShortBatch) {
  write_idx(scratch / "nine/train", random_images(9, {4, 4, 1}, 3, 1));
  write_idx(scratch / "nine/t10k", random_images(10, {4, 4, 1}, 3, 2));
  const std::string command =
      weft() + "train --model mlp --set hidden=7 --batch 8 --epochs 2 --device cpu --data " +
      quote(scratch / "nine");
  const Trained split = train(command + " --mesh all:4");
  expect_same(split, train(command));
  EXPECT_EQ(split.losses.size(), 4);
  EXPECT_EQ(split.summary.at("test_examples"), 10);
  EXPECT_EQ(split.summary.at("nodes")[0].at("examples_loaded"), 18);
}

TEST_F(SameAnswer, WithMoreRanksThanClasses) {
  expect_like_one_rank(weft() + "train --model mlp --set hidden=17 --batch 8 --steps 3" + images,
                       {"--mesh all:12 --layout classes:all,hidden1:all"});
}

TEST_F(SameAnswer, WithMicroBatchesThatAreShortOrEmpty) {
  expect_like_one_rank(weft() + "train --model lenet --batch 20 --steps 4" + images,
                       {"--micro-batches 3", "--micro-batches 4 --mesh all:2"});
}

TEST_F(SameAnswer, WithDropout) {
  expect_like_one_rank(
      weft() + "train --model gpt-mini --set dropout=0.2 --batch 5 --steps 4" + text,
      {"--mesh x:2,y:2 --layout batch:x,heads:y,ff:y,position:y --micro-batches 2 --recompute",
       "--mesh x:2,y:2 --layout position:x,key_position:y"});
}

TEST_F(SameAnswer, WithExperts) {
  const std::string command =
      weft() + "train --model gpt-mini --set experts=3 --batch 5 --steps 4" + text;
  expect_like_one_rank(
      command, {"--mesh data:2 --layout experts:data,batch:data",
                "--mesh x:2,y:2 --layout experts:x,batch:x,ff:y,position:y --micro-batches 2"});
  SKIP_WITHOUT_CUDA();
  expect_same(
      train(on_gpus(2) + command + "--device cuda --mesh data:2 --layout experts:data,batch:data"),
      train(command + "--device cpu"));
}

TEST_F(SameAnswer, WithBertAndAdafactor) {
  const std::string command =
      weft() + "train --model bert-mini --optimizer adafactor --batch 5 --steps 4" + text;
  expect_like_one_rank(
      command, {"--mesh x:2,y:2 --layout batch:x,embed:x,heads:y,ff:y,vocab:y --recompute"});
  SKIP_WITHOUT_CUDA();
  expect_same(train(on_gpus(2) + command + "--device cuda"), train(command + "--device cpu"));
}

// With `embed` split there is no classifier op, so that run stores all logits and is independent.
TEST_F(SameAnswer, WithTheClassifierInBands) {
  std::vector<uint16_t> tokens(12000);
  for (size_t i = 0; i < tokens.size(); ++i) tokens[i] = i % 53 * (i % 53) * 7 % 4099;
  write_file(scratch / "tokens.bin",
             {reinterpret_cast<const char*>(tokens.data()), 2 * tokens.size()});
  const std::string model =
      "--model gpt-mini --set layers=1 --set embed=16 --set heads=1 --set ff=16 --set context=32 "
      "--batch 135 --set vocab=4099 ";
  for (const char* device : {"--cluster cpu:1", "--cluster h100:1 --precision bf16"}) {
    int products = 0;
    const Json plan = Json::parse(output_of(weft() + "plan --json " + model + device));
    for (const Json& launch : plan.at("launches")) {
      if (launch.at("kind") == "product" && count_of(launch.at("origin"), "classifier") > 0)
        products += launch.at("count").get<int>();
    }
    EXPECT_GE(products, 6) << "a band has three products; " << device;
  }
  const std::string command = weft() + "train " + model + "--steps 2 --lr 0.01 --warmup 0 --data " +
                              quote(scratch / "tokens.bin") + " ";
  const Trained plain = train(command + "--device cpu --mesh all:2 --layout embed:all");
  ASSERT_GT(plain.summary.at("test_accuracy"), 0);
  for (const char* options : {"", "--mesh all:2 --layout vocab:all"}) {
    const Trained banded = train(command + "--device cpu " + options);
    expect_same(banded, plain);
    EXPECT_EQ(banded.summary.at("test_accuracy"), plain.summary.at("test_accuracy"));
  }
  SKIP_WITHOUT_CUDA();
  expect_same(train(on_gpus(1) + command + "--device cuda --precision bf16 --mesh all:1"), plain,
              0.01);
}

TEST_F(SameAnswer, ForAUsersNetworkWithBatchNorm) {
  expect_like_one_rank(quote(build_path("tests/bin/own_model")) +
                           " train --set width=5 --batch 16 --steps 4" + images,
                       {"--mesh all:3", "--mesh all:2 --layout filters1:all",
                        "--mesh x:2,y:2 --layout rows:x,cols:y"});
}

TEST_F(SameAnswer, ForAUsersOwnLoop) {
  for (const std::string& launcher : {std::string(), on_ranks(2)}) {
    for (const char* layout : {"", "features:all"}) {
      EXPECT_THAT(output_of(kWithoutGpus + launcher + quote(build_path("tests/bin/own_loop")) +
                            " " + layout),
                  testing::HasSubstr("y = 2.000 a -3.000 b +0.500 c +1.000"));
    }
  }
}

// A checkpoint is refused if replicas differ, so a run that ends proves that they do not.
TEST_F(SameAnswer, ToTheBitWhenRepeatedAndAcrossReplicas) {
  const std::string command =
      weft() + "train --model gpt-mini --set dropout=0.1 --batch 4 --steps 100 --device cpu" +
      text + "--mesh model:2 --layout heads:model,ff:model,position:model";
  const Trained first = train(command);
  expect_same(train(command), first, 0);
}

TEST_F(SameAnswer, AcrossReplicasOfWhichOneHasNoHeads) {
  expect_like_one_rank(weft() + "train --model bert-mini --batch 4 --steps 4" + text +
                           "--set embed=12 --set heads=4 --set context=11 --set dropout=0.1",
                       {"--mesh data:2,model:3 --layout position:data,heads:model"});
}

TEST_F(SameAnswer, WithinTwoPercentInBf16) {
  const std::string command =
      weft() + "train --model gpt-mini --batch 8 --steps 200 --device cpu --threads 1" + text +
      "--mesh all:2 --layout batch:all,embed:all ";
  const Trained exact = train(command);
  const Trained rounded = train(command + "--precision bf16");
  ASSERT_EQ(rounded.losses.size(), 200);
  EXPECT_NE(rounded.losses, exact.losses);
  for (size_t i = 0; i < exact.losses.size(); ++i)
    EXPECT_NEAR(rounded.losses[i], exact.losses[i], 0.02 * exact.losses[i]) << i;
}

}  // namespace
}  // namespace weft::test
