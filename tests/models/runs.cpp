#include "tests/models/runs.h"

#include <sstream>

#include "tests/runtime/data/samples.h"

namespace weft::test {

std::string weft() { return quote(build_path("bin/weft")) + " "; }

std::string output_of(const std::string& command) {
  const Outcome outcome = run(command, 600);
  if (outcome.status != 0) throw std::runtime_error(command + "\n" + outcome.out + outcome.err);
  return outcome.out;
}

Runs::Runs() {
  write_idx(scratch / "images/train", random_images(41, {20, 18, 1}, 10, 1));
  write_idx(scratch / "images/t10k", random_images(10, {20, 18, 1}, 10, 2));
  images = " --data " + quote(scratch / "images") + " ";
  std::string words;
  for (int i = 0; i < 300; ++i) words += "warp " + std::to_string(i * i % 97) + " weft\n";
  write_file(scratch / "text.txt", words);
  text = " --data " + quote(scratch / "text.txt") +
         " --set layers=2 --set embed=24 --set heads=3 --set ff=40 --set context=14 --warmup 0 ";
}

Trained Runs::train(const std::string& command) {
  const std::filesystem::path folder = scratch / ("run" + std::to_string(++runs_));
  output_of(command + " --out " + quote(folder));
  Trained trained{.summary = Json::parse(read_file(folder / "summary.json")),
                  .folder = quote(folder)};
  std::istringstream lines(read_file(folder / "metrics.jsonl"));
  for (std::string line; std::getline(lines, line);)
    trained.losses.push_back(Json::parse(line).at("loss"));
  return trained;
}

void Runs::expect_same(const Trained& actual, const Trained& expected, double tolerance) {
  SCOPED_TRACE(actual.summary.at("mesh").dump() + " " + actual.summary.at("layout").dump());
  EXPECT_FALSE(expected.losses.empty());
  EXPECT_THAT(actual.losses, testing::Pointwise(testing::DoubleNear(tolerance), expected.losses));
  EXPECT_NEAR(actual.summary.at("test_loss"), expected.summary.at("test_loss"), tolerance);
  EXPECT_EQ(actual.summary.at("test_examples"), expected.summary.at("test_examples"));
}

void Runs::expect_refusal(const std::string& command, const std::vector<std::string>& words) {
  const Outcome outcome = run(command);
  EXPECT_EQ(outcome.status, 2) << command << "\n" << outcome.err;
  for (const std::string& word : words)
    EXPECT_EQ(count_of(outcome.err, word), 1) << word << " in " << outcome.err;
}

}  // namespace weft::test
