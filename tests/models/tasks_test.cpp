// Programs with their own tasks, through the commands.
#include <cmath>
#include <sstream>

#include "layouts/messages.h"
#include "runtime/checkpoint/checkpoint.h"
#include "runtime/files/files.h"
#include "tests/models/runs.h"
#include "tests/runtime/data/samples.h"

namespace weft::test {
namespace {

using testing::HasSubstr;
using testing::Not;

std::vector<Json> json_lines(const std::string& text) {
  std::vector<Json> all;
  std::istringstream lines(text);
  for (std::string line; std::getline(lines, line);) all.push_back(Json::parse(line));
  return all;
}

class Tasks : public Runs {
 protected:
  // 23 training and 5 test examples. Example i has x = (i + 1, 2, 3), and i % 3 of its y are
  // missing.
  Tasks() {
    for (const auto& [split, count] : {std::pair("train", 23), {"test", 5}}) {
      std::vector<float> x, y;
      for (int i = 0; i < count; ++i) {
        x.insert(x.end(), {i + 1.0F, 2, 3});
        y.insert(y.end(), {i % 3 > 0 ? -1.0F : i, i % 3 > 1 ? -1.0F : 1});
      }
      write_file(scratch / "arrays" / split / "x.npy", npy("<f4", {count, 3}, bytes_of(x)));
      write_file(scratch / "arrays" / split / "y.npy", npy("<f4", {count, 2}, bytes_of(y)));
    }
  }
  std::string file_of(int number, const char* name) const {
    return read_file(scratch / fmt::format("run{}", number) / name);
  }

  const std::string example = quote(build_path("tests/bin/own_task")) + " ";
  const std::string program = quote(build_path("tests/bin/task_program")) + " ";
  const std::string arrays = " --device cpu --data " + quote(scratch / "arrays") + " ";
  const std::string two_by_two =
      " --mesh data:2,model:2 --layout batch:data,hidden:model --micro-batches 3 ";
};

TEST_F(Tasks, TheExampleLearnsAndReports) {
  const Trained trained = train(example + "train --device cpu");
  EXPECT_LT(trained.summary.at("test_absolute_error"), 0.05);
  EXPECT_TRUE(trained.summary.at("test_accuracy").is_null());
  const std::string report = file_of(1, "report.html");
  const std::string events = output_of("cat " + trained.folder + "/tensorboard/*");
  for (const char* name : {"absolute_error", "blocks.1.inner.rms"}) {
    EXPECT_THAT(report, HasSubstr(fmt::format("<figcaption><b>{}</b>", name)));
    EXPECT_THAT(events, HasSubstr(fmt::format("train/{}", name)));
  }
  EXPECT_THAT(report, HasSubstr("<b>Learning rate</b>"));
  EXPECT_THAT(events, HasSubstr("test/absolute_error"));

  const std::string from = " --device cpu --from " + trained.folder;
  EXPECT_EQ(Json::parse(output_of(example + "eval --json" + from)).at("absolute_error"),
            trained.summary.at("test_absolute_error"));
  EXPECT_EQ(json_lines(output_of(example + "predict --test-limit 70" + from)).size(), 70);
  EXPECT_THAT(output_of(example + "export --to $SCRATCH/exported --from " + trained.folder),
              HasSubstr("model.safetensors"));
  EXPECT_THAT(output_of(example + "bench --device cpu --steps 2 --json"),
              HasSubstr("examples_per_second"));
  EXPECT_THAT(output_of(example + "plan --cluster h100:8 --layout auto"), HasSubstr("chosen:"));
}

TEST_F(Tasks, TheExampleGivesOneRanksLossesOnAnyMesh) {
  const std::string command =
      example + "train --steps 12 --batch 50 --clip-norm 0.5 --test-limit 70";
  const Trained one = train(command + " --device cpu");
  expect_same(train(command + " --device cpu" + two_by_two), one);
  expect_same(train(command + " --device cpu --mesh all:3 --layout fsdp --recompute"), one);
  const Json first = json_lines(file_of(1, "metrics.jsonl")).back();
  for (const char* name :
       {"absolute_error", "blocks.0.inner.mean", "blocks.0.inner.max", "test_absolute_error"})
    EXPECT_NEAR(json_lines(file_of(2, "metrics.jsonl")).back().at(name), first.at(name), 2e-5);
  SKIP_WITHOUT_CUDA();
  expect_same(train(on_gpus(4) + command + " --device cuda" + two_by_two), one);
}

TEST_F(Tasks, TheExampleResumesAfterAKillWithTheSameBits) {
  const std::string command =
      example + "train --device cpu --steps 400 --checkpoint-every 20 --resume";
  const std::string out = quote(scratch / "run1");
  output_of(
      fmt::format("WEFT_SLOW_LOADER_MS=20 {0} --out {1} & until [[ -d "
                  "{1}/checkpoints/step-00000040 ]]; do sleep 0.01; done; kill -9 $!",
                  command, out));
  ASSERT_FALSE(exists(scratch / "run1/summary.json"));
  const Trained resumed = train(command), whole = train(command);
  EXPECT_EQ(resumed.losses, whole.losses);
  const char* shard = "checkpoints/step-00000400/shard-00000.safetensors";
  EXPECT_EQ(file_of(1, shard), file_of(2, shard));
}

TEST_F(Tasks, MeansCountTargetsAndNotExamplesOrPadding) {
  const std::string command =
      program + "train --batch 10 --epochs 2 --no-shuffle --optimizer adamw --clip-norm 9" + arrays;
  const Trained one = train(command);
  const Json last = json_lines(file_of(1, "metrics.jsonl"))[2];  // Of examples 20, 21 and 22.
  EXPECT_FLOAT_EQ(last.at("target"), (21 + 1 + 1) / 3.0);
  EXPECT_FLOAT_EQ(last.at("\"first\" <b>"), 22);
  EXPECT_FLOAT_EQ(last.at("<x>.mean"), (22 + 2 + 3) / 3.0);
  EXPECT_FLOAT_EQ(one.summary.at("test_target"), (0 + 1 + 1 + 3 + 1 + 1) / 6.0);
  EXPECT_THAT(file_of(1, "report.html"),
              testing::AllOf(HasSubstr("&quot;first&quot; &lt;b&gt;"), Not(HasSubstr("<x>"))));
  expect_same(train(command + two_by_two), one, 1e-4);  // The losses are near 100.
}

TEST_F(Tasks, PredictsWithoutTargetsAndRenewsTheHeadForOtherOnes) {
  const Trained trained = train(program + "train --steps 2" + arrays);
  const std::string predict = program + "predict --batch 4 --from " + trained.folder;
  const std::vector<Json> lines =
      json_lines(output_of(predict + arrays + "--mesh all:2 --micro-batches 2"));
  ASSERT_EQ(lines.size(), 5);
  double squares = 0;
  for (const auto& [example_number, target, value] :
       {std::tuple(0, 0, 0), {0, 1, 1}, {1, 1, 1}, {3, 0, 3}, {3, 1, 1}, {4, 1, 1}})
    squares += std::pow(lines[example_number].at("y").at(target).get<double>() - value, 2);
  EXPECT_NEAR(squares / 6, trained.summary.at("test_loss"), 1e-5);

  const std::string other = " --device cpu --data " + quote(scratch / "other");
  write_file(scratch / "other/x.npy", read_file(scratch / "arrays/test/x.npy"));
  EXPECT_EQ(json_lines(output_of(predict + other)).size(), 5);
  write_file(scratch / "other/y.npy", npy("|u1", {5}, "abcde"));
  const Outcome renewed =
      run(program + "train --steps 1 --out $SCRATCH/run --init " + trained.folder + other);
  EXPECT_EQ(renewed.status, 0);
  EXPECT_THAT(renewed.err, HasSubstr("the head 'head' starts anew"));
  expect_refusal(program + "eval --from " + trained.folder + other, {"y.npy", "[targets:2]"});
}

TEST_F(Tasks, CheckNumericsNamesTheOpAndItsLine) {
  const std::string source = read_file(source_path("tests/models/task_program.cpp"));
  const auto line_of = [&](const char* comment) {
    return fmt::format("task_program.cpp:{}",
                       count_of(source.substr(0, source.find(comment)), "\n") + 1);
  };
  const std::string command = program + "train --task faulty --steps 2" + arrays;
  const auto failure = [&](const std::string& options) {
    const Outcome outcome = run(command + "--out $SCRATCH/run " + options);
    EXPECT_EQ(outcome.status, 1);
    return outcome.err;
  };
  EXPECT_THAT(failure("--set fault=1"),
              testing::AllOf(HasSubstr("--check-numerics"), Not(HasSubstr("--lr"))));
  for (const std::string& mesh : {std::string(), two_by_two}) {
    const std::string message = failure("--set fault=1 --check-numerics" + mesh);
    EXPECT_THAT(
        message,
        HasSubstr(
            "at step 1, the first value that is not finite is a NaN, from log in 'body', at "));
    EXPECT_EQ(count_of(message, line_of("The line of the NaN")), 1) << message;
  }
  EXPECT_THAT(failure("--set fault=2 --batch 23 --check-numerics"),
              testing::AllOf(HasSubstr("an infinity, from the gradient of sqrt"),
                             HasSubstr(line_of("The line of the infinite"))));
  // An infinity that the model wrote as a mask is no fault.
  expect_same(train(command + "--check-numerics"), train(command));
}

TEST_F(Tasks, MistakesAreNamed) {
  const std::string command = program + "train --out $SCRATCH/run --mesh all:2" + arrays;
  expect_refusal(command + "--task faulty --set fault=3", {"a value for each example"});
  expect_refusal(command + "--task faulty --set fault=4", {"cannot be called 'lr'"});
  expect_refusal(command + "--task faulty --set fault=5", {"no field 'z'"});
  expect_refusal(command + "--task regres", {"Did you mean 'regress'?"});
  expect_refusal(command + "--task classify", {"predict function"});
  expect_refusal(command + "--model bert-mini --task next-token", {"cannot learn next-token"});
  expect_refusal(command + "--label-smoothing 0.1", {"cross_entropy_loss"});
  expect_refusal(command + "--target-accuracy 0.9", {"a metric called accuracy"});
  expect_refusal(command + "--freeze bodi", {"Did you mean 'body'?"});
  expect_refusal(command + "--freeze body --freeze head", {"no parameter that is not frozen"});
  expect_refusal(command + "--lr-scale tail=2", {"'tail'"});
  expect_refusal(command + "--beta2 1", {"--beta2"});
  expect_refusal(command + "--lr 0.1 --min-lr 0.2", {"--min-lr"});
}

TEST_F(Tasks, ABuiltInModelLearnsOnlyTheLabelledTokens) {
  const std::filesystem::path folder = source_path("tests/reference/gpt-completions");
  const Json expected = Json::parse(read_file(folder / "case.json"));
  const std::string command = fmt::format("{}train --device cpu {} --data {} --init {}", program,
                                          expected.at("arguments").get<std::string>(),
                                          quote(folder), quote(folder / "../gpt/init"));
  for (const char* options :
       {"", " --mesh data:2,model:2 --layout fsdp+tensor --micro-batches 3"}) {
    const Trained trained = train(command + options);
    EXPECT_THAT(trained.losses,
                testing::Pointwise(testing::DoubleNear(2e-5),
                                   expected.at("losses").get<std::vector<double>>()));
    EXPECT_NEAR(trained.summary.at("test_loss"), expected.at("test_loss"), 2e-5);
    EXPECT_NEAR(trained.summary.at("test_accuracy"), expected.at("test_accuracy"), 1e-6);
  }
  write_file(scratch / "unlabelled/tokens.npy", read_file(folder / "tokens_test.npy"));
  const std::vector<Json> lines =
      json_lines(output_of(fmt::format("{}predict --device cpu --from {} --data {}", program,
                                       quote(scratch / "run1"), quote(scratch / "unlabelled"))));
  ASSERT_EQ(lines.size(), expected.at("test_examples"));
  EXPECT_EQ(lines[0].at("class").size(), 16);
  expect_refusal(command + " --out $SCRATCH/run --set vocab=100", {"must be below 100"});
}

TEST_F(Tasks, ABuiltInReaderServesOtherTasks) {
  const std::string command =
      program + "train --device cpu --steps 30 --optimizer adamw --lr 0.01" + images;
  const Trained trained = train(command + "--task rebuild");
  EXPECT_LT(trained.losses.back(), trained.losses.front() * 0.8);
  expect_refusal(command + "--task rebuild --set fault=1 --out $SCRATCH/run",
                 {"wants the field 'images' as f32[channels:1, rows:20, cols:18]"});
  // A built-in model keeps its own task.
  EXPECT_FALSE(train(program + "train --device cpu --steps 1 --model lenet" + images)
                   .summary.at("test_accuracy")
                   .is_null());
}

TEST_F(Tasks, ADataSetsExceptionNamesItsExample) {
  const Outcome outcome =
      run(program + "train --device cpu --mesh all:2 --task unreadable --out $SCRATCH/run");
  EXPECT_EQ(outcome.status, 1);
  EXPECT_EQ(count_of(outcome.err, "cannot read training example 5: stof"), 1) << outcome.err;
}

TEST_F(Tasks, ATestWithoutWeightHasNoLoss) {
  write_file(scratch / "arrays/test/y.npy", npy("|i1", {5, 2}, std::string(10, -1)));
  const Trained trained = train(program + "train --steps 1" + arrays);
  EXPECT_TRUE(trained.summary.at("test_loss").is_null());
  expect_refusal(program + "eval --from " + trained.folder + arrays, {"the weight 0"});
}

TEST_F(Tasks, OnlyAHeadStartsAnew) {
  const std::string lenet = weft() + "train --model lenet --device cpu --steps 1 --lr 0";
  const Trained first = train(lenet + images);
  write_idx(scratch / "more/train", random_images(41, {20, 18, 1}, 12, 1));
  const std::string again = lenet + " --seed 1 --init " + first.folder;
  train(again + " --data " + quote(scratch / "more"));
  const auto tensor = [&](const char* run_name, const char* name) {
    const Checkpoint saved(scratch / run_name / "checkpoints/step-00000001");
    std::vector<float> values(volume(saved.find(name)->whole()));
    saved.read(name, saved.find(name)->whole(), values);
    return values;
  };
  EXPECT_EQ(tensor("run2", "fc1.weight"), tensor("run1", "fc1.weight"));
  EXPECT_EQ(tensor("run2", "fc2.bias").size(), 12);
  expect_refusal(again + images + "--out $SCRATCH/run --set hidden=7", {"fc1.weight"});

  // A name of the same length leaves the file valid.
  output_of(weft() + "export --from " + first.folder + " --to " + quote(scratch / "exported"));
  const auto without = [&](const char* pattern) {
    return fmt::format(
        "LC_ALL=C sed 's/{0}/\\U&/g' {1} >$SCRATCH/w.safetensors && {2}{3}--init "
        "$SCRATCH/w.safetensors --out $SCRATCH/run",
        pattern, quote(scratch / "exported/model.safetensors"), lenet, images);
  };
  const Outcome headless = run(without("fc2\\."));
  EXPECT_EQ(headless.status, 0);
  EXPECT_THAT(headless.err,
              HasSubstr("the head 'fc2' starts anew, since the weights do not have it"));
  expect_refusal(without("fc2\\.bias"), {"no tensor 'fc2.bias'"});
  expect_refusal(without("fc1\\."), {"no tensor 'fc1.weight'"});
}

TEST_F(Tasks, AFrozenScopeCostsNoGradientStateOrCollective) {
  const std::string plan = weft() + "plan --model mlp --cluster h100:2 --optimizer adamw ";
  const Json frozen = Json::parse(output_of(plan + "--json --freeze fc1 --freeze fc2"));
  constexpr int kHead = 2048 * 10 + 10;
  EXPECT_NEAR(frozen.at("optimizer_bytes"), 2 * 4 * kHead, 1024);
  int64_t elements = 0, products = 0;
  for (const Json& collective : frozen.at("collectives"))
    elements += collective.at("elements").get<int64_t>();
  for (const Json& launch : frozen.at("launches"))
    products += launch.at("kind") == "product" ? launch.at("count").get<int64_t>() : 0;
  EXPECT_EQ(elements, kHead + 1);  // And the loss.
  EXPECT_EQ(products, 3 + 1);
}

}  // namespace
}  // namespace weft::test
