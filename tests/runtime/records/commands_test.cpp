// Training, testing and resuming on records, through the weft command.
#include <cmath>

#include "tests/runtime/records/on_records.h"

namespace weft::test {
namespace {

using testing::HasSubstr;

class RecordCommands : public OnRecords {
 protected:
  const std::string records = quote(file("lang=en/a.jsonl", completions(90)));
  const std::string tiny =
      weft() +
      "train --model gpt-mini --device cpu --set layers=2 --set embed=24 --set heads=3 "
      "--set ff=40 --set context=30 --warmup 0 --schedule constant --lr 0.01 --batch 6 ";

  static Json evaluate(const Trained& run, const std::string& options) {
    return Json::parse(
        output_of(weft() + "eval --json --device cpu --from " + run.folder + " " + options));
  }
};

TEST_F(RecordCommands, PackingGivesTheUnpackedTestLoss) {
  const Trained trained = train(tiny + "--steps 20 --data " + records);
  const Json alone = evaluate(trained, "--data " + records);
  const Json together = evaluate(trained, "--pack --data " + records);
  EXPECT_NEAR(alone.at("loss"), trained.summary.at("test_loss"), 1e-6);
  EXPECT_EQ(alone.at("examples"), 9);
  EXPECT_LT(together.at("examples"), 5);
  EXPECT_NEAR(together.at("loss"), alone.at("loss"), 1e-5);
}

TEST_F(RecordCommands, APackedMixtureDependsOnNeitherMeshNorResume) {
  file("documents.csv", "body\n" + std::string(400, 'd') + "\n" + std::string(300, 'e') + "\n");
  const std::string command = fmt::format(
      "cd {} && {} --pack --document-masks --fields text=body --data lang=en/a.jsonl=0.5 "
      "--data documents.csv=0.3 --data text.txt=0.2 --batch 40 ",
      quote(scratch.path()), tiny);
  const Trained whole = train(command + "--steps 9");
  expect_same(train(command + "--steps 9 --mesh all:3 --micro-batches 2"), whole);

  // The saved settings name the data from any folder.
  const Trained part = train(command + "--steps 4");
  output_of(weft() + "train --resume --steps 9 --mesh all:2 --device cpu --out " + part.folder);
  EXPECT_NEAR(Json::parse(read_file(scratch / "run3/summary.json")).at("test_loss"),
              whole.summary.at("test_loss"), 2e-5);
}

TEST_F(RecordCommands, AByteModelStopsWhereItsRecordsEnd) {
  std::string lines;
  for (int i = 0; i < 20; ++i)
    lines += R"({"prompt": "q:", "completion": "yes"})"
             "\n";
  const Trained trained = train(tiny + "--steps 100 --data " + quote(file("same.jsonl", lines)));
  const std::string exported = quote(scratch / "exported");
  output_of(weft() + "export --from " + trained.folder + " --to " + exported);
  for (const std::string& from : {trained.folder, exported})
    EXPECT_EQ(output_of(weft() + "generate --device cpu --prompt q: --from " + from), "q:yes\n");
}

TEST_F(RecordCommands, ABaseModelThatLearnedChatsIsExportedAsAChatModel) {
  Json tokenizer = chatml_tokenizer(2);
  tokenizer["model"]["vocab"]["<|endoftext|>"] = 0;
  const std::string chat =
      R"({"messages":[{"role":"user","content":"q"},{"role":"assistant","content":"no"}]})";
  const Trained trained =
      train(tiny + "--steps 60 --set vocab=128 --data " + quote(file("chats.jsonl", chat + chat)) +
            " --tokenizer " + quote(file("base/tokenizer.json", tokenizer.dump())));
  file("exported/tokenizer_config.json", R"({"chat_template": "[INST] of an earlier export"})");
  const std::string exported = quote(scratch / "exported");
  output_of(weft() + "export --from " + trained.folder + " --to " + exported);
  EXPECT_EQ(Json::parse(read_file(scratch / "exported/generation_config.json")).at("eos_token_id"),
            Json::array({0, 2}));
  EXPECT_THAT(read_file(scratch / "exported/chat_template.jinja"), HasSubstr("<|im_start|>"));
  EXPECT_FALSE(exists(scratch / "exported/tokenizer_config.json"));
  EXPECT_TRUE(exists(scratch / "exported/tokenizer_config.json.old"));
  EXPECT_EQ(output_of(weft() + "generate --device cpu --chat --prompt q --from " + exported),
            "q\nno\n");
}

TEST_F(RecordCommands, ATokenizerThatDoesNotFitIsRefusedWithTheSizeToSet) {
  Json vocabulary;
  for (int id = 0; id < 300; ++id) vocabulary["t" + std::to_string(id)] = id;
  file("large/vocab.json", vocabulary.dump());
  file("large/merges.txt", "#version: 0.2\n");
  expect_refusal(tiny + "--data " + records + " --tokenizer " + quote(scratch / "large"),
                 {"--set vocab=300"});
}

TEST_F(RecordCommands, AModelWithoutAConfigEndsWithItsTokenizersEos) {
  std::string lines;
  for (int i = 0; i < 20; ++i)
    lines += R"({"prompt": "a", "completion": "bc"})"
             "\n";
  const std::string data = quote(file("same.jsonl", lines));
  file("bare/vocab.json", R"({"a": 0, "b": 1, "<|endoftext|>": 2, "c": 3})");
  file("named/vocab.json", R"({"a": 0, "b": 1, "c": 2, "</s>": 3})");
  file("named/tokenizer_config.json", R"({"eos_token": {"content": "</s>"}})");
  for (const std::string folder : {"bare", "named"}) {
    file(folder + "/merges.txt", "#version: 0.2\n");
    const Trained trained =
        train(fmt::format("{} --steps 60 --set vocab=8 --data {} --tokenizer {}", tiny, data,
                          quote(scratch / folder)));
    EXPECT_EQ(output_of(weft() + "generate --device cpu --prompt a --from " + trained.folder),
              "abc\n");
  }
}

TEST_F(RecordCommands, AStepWithoutTargetsChangesNothing) {
  const std::string idle = Json({{"prompt", std::string(40, 'p')}, {"completion", "c"}}).dump();
  file("set/train.jsonl", idle + completions(1));
  file("set/test.jsonl", idle + completions(1));
  const std::string command = tiny +
                              "--no-shuffle --batch 1 --optimizer sgd --weight-decay 0 --data " +
                              quote(scratch / "set");
  const Trained untrained = train(command + " --steps 0");
  const Trained trained = train(command + " --steps 1");
  EXPECT_THAT(trained.losses, testing::ElementsAre(0));
  EXPECT_NEAR(trained.summary.at("test_loss"), untrained.summary.at("test_loss"), 1e-7);
  EXPECT_NEAR(trained.summary.at("test_loss"), std::log(256), 0.5);
}

TEST_F(RecordCommands, ARunIsTestedOnItsOwnRecordsAndOnOthers) {
  std::string lines;
  for (int i = 0; i < 99; ++i)
    lines += Json({{"body", fmt::format("warp {}", i * i)}}).dump() + "\n";
  const std::string documents = " --data " + quote(file("documents.jsonl", lines));
  const Trained trained = train(tiny + "--steps 5 --fields text=body --document-masks" + documents);
  EXPECT_NEAR(evaluate(trained, documents).at("loss"), trained.summary.at("test_loss"), 1e-6);
  EXPECT_EQ(evaluate(trained, "--data " + records).at("examples"), 90);
  EXPECT_THAT(
      output_of(weft() + "predict --device cpu --from " + trained.folder + " --data " + records),
      HasSubstr("{\"example\":89,"));
}

TEST_F(RecordCommands, DataWithoutWeightsIsAsItWas) {
  const std::string named = quote(file("a=1", completions(90)));
  expect_same(train(tiny + "--steps 2 --data nowhere --data " + named),
              train(tiny + "--steps 2 --data " + records + "=3"));
}

TEST_F(RecordCommands, MistakesAreRefusedOnce) {
  const std::string bad = quote(file("bad.jsonl", completions(3) + "{]\n"));
  expect_refusal(tiny + "--mesh all:2 --data " + bad, {"bad.jsonl, line 4"});
  expect_refusal(tiny + "--fields text=body --data " + records,
                 {"no field 'body'", "completion, prompt"});
  expect_refusal(tiny + "--fields body=text --data " + records, {"'body' is not a use"});
  expect_refusal(tiny + "--data " + records + "=1 --data " + bad, {"bad.jsonl has no weight"});
  expect_refusal(tiny + "--data " + records + "=-1 --data " + bad + "=1", {"the weight of --data"});
  expect_refusal(tiny + "--set vocab=300 --data " + records, {"needs a tokenizer"});
  expect_refusal(weft() + "train --model mlp --pack" + images,
                 {"--pack is for the built-in task next-token"});
  const Trained trained = train(tiny + "--steps 1 --data " + records);
  expect_refusal(weft() + "train --resume --pack --out " + trained.folder,
                 {"began with unpacked records"});
}

TEST_F(RecordCommands, APlanHasPositionsOnlyWhenAsked) {
  const std::string plan =
      weft() + "plan --model gpt-mini --set layers=1 --cluster h100:1 --graph ";
  EXPECT_THAT(output_of(plan), testing::Not(HasSubstr("positions")));
  for (const char* option : {"--pack", "--document-masks"})
    EXPECT_THAT(output_of(plan + option), HasSubstr("positions"));
}

}  // namespace
}  // namespace weft::test
