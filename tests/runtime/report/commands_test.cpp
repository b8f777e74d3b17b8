// Users' data in, and results out, through the weft command.
#include <gmock/gmock.h>

#include <nlohmann/json.hpp>
#include <sstream>

#include "layouts/messages.h"
#include "runtime/files/files.h"
#include "tests/runtime/data/mirror.h"
#include "tests/runtime/data/reading.h"
#include "tests/support/support.h"

namespace weft::test {
namespace {

using nlohmann::json;
using testing::AllOf;
using testing::HasSubstr;
using testing::Not;

std::vector<json> json_lines(const std::string& text) {
  std::vector<json> lines;
  std::istringstream stream(text);
  for (std::string line; std::getline(stream, line);) lines.push_back(json::parse(line));
  return lines;
}

// Noise, with a bright row whose place is the label.
Images learnable(int count, unsigned seed) {
  Images images = random_images(count, {16, 16, 1}, 3, seed);
  for (int i = 0; i < count; ++i) {
    for (char& pixel : images.pixels[i]) pixel &= 31;
    images.pixels[i].replace(16 * (3 + 4 * images.labels[i]) + 1, 14, 14, '\xFF');
  }
  return images;
}

class UsersData : public testing::Test {
 protected:
  // Runs in the scratch folder, with weft on the path.
  Outcome shell(const std::string& command) const {
    return run(
        fmt::format("set -e; cd {}; export PATH={}:$PATH WEFT_CACHE_DIR=cache "
                    "WEFT_DATA_MIRRORS=file:///no-mirror\n{}",
                    quote(folder.path()), quote(build_path("bin")), command));
  }
  std::string output(const std::string& command) const {
    const Outcome outcome = shell(command);
    EXPECT_EQ(outcome.status, 0) << command << "\n" << outcome.err;
    return outcome.out;
  }
  void train_on(const std::string& data, const std::string& more = "") const {
    output(fmt::format(
        "weft train --model lenet --batch 8 --steps 30 --lr 0.02 --data {0} --out runs/{0} {1}",
        data, more));
  }
  std::vector<double> losses(const std::string& name) const {
    std::vector<double> values;
    for (const json& line : json_lines(read_file(folder / "runs" / name / "metrics.jsonl")))
      values.push_back(line["loss"]);
    return values;
  }
  json summary(const std::string& name) const {
    return json::parse(read_file(folder / "runs" / name / "summary.json"));
  }

  ScratchFolder folder;
  Images train = learnable(45, 1);
  Images test = learnable(10, 2);
};

TEST_F(UsersData, EveryFormatGivesTheSameLosses) {
  for (const auto& [split, images] : {std::pair("train", train), std::pair("test", test)}) {
    write_idx(folder / "idx" / split, images);
    write_file(folder / fmt::format("csv/digits_{}.csv", split), csv(images));
    write_lmdb(folder / fmt::format("caffe/digits_{}_lmdb", split), images, Records::caffe);
    write_lmdb(folder / fmt::format("caffe2/digits-{}-nchw-lmdb", split), images, Records::caffe2);
    write_class_folders(folder / "png" / split, images);
  }
  train_on("idx", "--test-every 10");
  ASSERT_EQ(losses("idx").size(), 30);
  for (const char* format : {"csv", "caffe", "caffe2"}) {
    train_on(format);
    EXPECT_EQ(losses(format), losses("idx")) << format;
  }
  const json pictures =
      json::parse(output("weft eval --from runs/idx --data png --mesh all:3 --device cpu --json"));
  EXPECT_EQ(pictures["examples"], 10);
  EXPECT_EQ(pictures["accuracy"], summary("idx")["test_accuracy"]);
  EXPECT_NEAR(pictures["loss"], summary("idx")["test_loss"], 1e-6);

  const auto events = list_folder(folder / "runs/idx/tensorboard");
  ASSERT_EQ(events.size(), 1);
  EXPECT_THAT(read_file(events[0]), AllOf(HasSubstr("train/loss"), HasSubstr("test/accuracy")));
}

TEST_F(UsersData, EvalKeepsTheRunsHoldOut) {
  write_file(folder / "all", csv(train));
  write_file(folder / "more.csv", csv(test));
  train_on("all", "--seed 7");
  const json again = json::parse(output("weft eval --from runs/all --data all --json"));
  EXPECT_EQ(again["examples"], 4);
  EXPECT_NEAR(again["loss"], summary("all")["test_loss"], 1e-7);
  EXPECT_EQ(json::parse(output("weft eval --from runs/all --data more.csv --json"))["examples"],
            10);
}

TEST_F(UsersData, ClassNamesReachPredictionsAndTheReportAsText) {
  const std::string names[] = {"<b>x", "a \"b\"", "é"};
  for (size_t i = 0; i < train.labels.size(); ++i) {
    write_file(folder / fmt::format("shapes/{}/{}.png", names[train.labels[i]], i),
               png(train.shape, train.pixels[i]));
  }
  train_on("shapes", "--mesh all:2 --device cpu");
  EXPECT_THAT(read_file(folder / "runs/shapes/report.html"),
              AllOf(HasSubstr("&lt;b&gt;x"), Not(HasSubstr("<b>x")), HasSubstr("rank 1"),
                    HasSubstr("Confusion matrix")));

  for (size_t i = 0; i < test.labels.size(); ++i)
    write_file(folder / fmt::format("{}.png", i), png(test.shape, test.pixels[i]));
  const std::vector<json> alone =
      json_lines(output("weft predict --from runs/shapes --json ?.png"));
  const std::vector<json> split =
      json_lines(output("weft predict ?.png --from runs/shapes --json --device cpu --mesh a:2,b:2 "
                        "--layout batch:a,classes:b"));
  ASSERT_EQ(std::pair(alone.size(), split.size()), std::pair(10UL, 10UL));
  for (size_t i = 0; i < alone.size(); ++i) {
    EXPECT_EQ(alone[i]["file"], fmt::format("{}.png", i));
    EXPECT_EQ(alone[i]["class"], names[test.labels[i]]);
    EXPECT_EQ(split[i]["class"], alone[i]["class"]);
    EXPECT_NEAR(split[i]["probability"], alone[i]["probability"], 1e-5);
  }

  // Going on with fewer classes, and resuming that, keeps the others' numbers.
  std::filesystem::remove_all(folder / "shapes" / names[0]);
  for (const char* steps : {"1", "2"}) {
    output(std::string("weft train --init runs/shapes --data shapes --lr 0 --out fewer --resume ") +
           "--device cpu --steps " + steps);
    const std::vector<json> again = json_lines(output("weft predict --from fewer --json ?.png"));
    for (size_t i = 0; i < alone.size(); ++i) EXPECT_EQ(again.at(i)["class"], alone[i]["class"]);
  }

  write_file(folder / "bad.png", "GIF89a");
  const Outcome refused = shell("weft predict --from runs/shapes 0.png bad.png");
  EXPECT_EQ(refused.status, 2);
  EXPECT_THAT(refused.err, HasSubstr("bad.png is a GIF picture; save it as PNG"));
}

TEST_F(UsersData, ATokenFileTrainsLikeItsText) {
  write_file(folder / "tokenizer.json", R"({"pre_tokenizer": {"type": "BertPreTokenizer"},
      "model": {"type": "WordPiece", "vocab": {"[UNK]": 0, "to": 1, "be": 2, "or": 3, "not": 4}}})");
  output(
      "yes 'to be or not to be' | head -n 50 > text; weft data tokenize text --tokenizer . --out "
      "tokens");
  for (const char* data : {"text", "tokens"}) {
    output(
        fmt::format("weft train --model gpt-mini --set vocab=5 --set context=8 --set layers=1 "
                    "--steps 3 --batch 4 "
                    "--tokenizer tokenizer.json --data {0} --out runs/{0}",
                    data));
  }
  EXPECT_EQ(losses("tokens"), losses("text"));
  EXPECT_THAT(read_file(folder / "runs/text/report.html"),
              AllOf(HasSubstr("<svg"), Not(HasSubstr("Confusion"))));
}

TEST_F(UsersData, MnistIsFetchedOnceByName) {
  EXPECT_THAT(shell("weft data fetch mnst").err, HasSubstr("Did you mean 'mnist'"));
  const auto mnist = data_path("data/mnist");
  if (!mnist) GTEST_SKIP() << "$WEFT_TEST_DATA has no data/mnist";
  std::map<std::string, std::string> files;
  for (const auto& entry : list_folder(*mnist))
    files["/" + entry.path().filename().string()] = Mirror::ok(read_file(entry));
  const Mirror mirror(files);
  output(
      fmt::format("WEFT_DATA_MIRRORS={} weft train --model lenet --data mnist --steps 1 "
                  "--test-limit 8 --mesh all:2 --device cpu",
                  mirror.url()));
  EXPECT_EQ(output("weft data fetch mnist --mirror " + mirror.url()), "cache/mnist\n");
  EXPECT_EQ(mirror.files_served(), 4);
}

TEST_F(UsersData, TheCaffe2TutorialWorksAsWritten) {
  const auto path = data_path("data/mnist");
  if (!path) GTEST_SKIP() << "$WEFT_TEST_DATA has no data/mnist";
  const auto mnist = open_image_data(*path);
  test = images_of(*mnist, Split::test);
  write_lmdb(folder / "mnist/mnist-train-nchw-lmdb", images_of(*mnist, Split::train),
             Records::caffe2);
  write_lmdb(folder / "mnist/mnist-test-nchw-lmdb", test, Records::caffe2);
  // The first test digit, a 7, four times as large, in dark ink in a corner of a page.
  std::string page(200 * 300, '\xF0');
  for (int at = 0; at < 112 * 112; ++at) {
    page[at / 112 * 300 + at % 112] = static_cast<char>(
        0xF0 - static_cast<uint8_t>(test.pixels[0][at / 112 / 4 * 28 + at % 112 / 4]) * 3 / 4);
  }
  write_file(folder / "digit.png", png({200, 300, 1}, page));

  const std::string text = read_file(source_path("docs/caffe2-tutorial.md"));
  const size_t start = text.find("```sh\n") + 6;
  const std::string printed = output(text.substr(start, text.find("```", start) - start));
  EXPECT_GT(summary("lenet")["test_accuracy"], 0.9506);
  EXPECT_THAT(printed, AllOf(HasSubstr("\nexamples 10000\n"), HasSubstr("\ndigit.png\t7\t")));
}

}  // namespace
}  // namespace weft::test
