// BERT as a classifier, from the command line; and its head on masked tokens.
#include <fmt/format.h>

#include "tests/models/plans.h"

namespace weft::test {
namespace {

using testing::HasSubstr;

class TextClasses : public Runs {
 protected:
  static Json predicted(const std::string& from, const std::string& options) {
    return Json::parse(output_of(weft() + "predict --json --device cpu --from " + from + options));
  }

  const std::filesystem::path pairs = source_path("tests/reference/bert-pairs");
  const std::string init = quote(pairs / "init");
};

TEST_F(TextClasses, PredictsAsTransformersDoes) {
  const Json cases = Json::parse(read_file(pairs / "case.json")).at("predicted");
  ASSERT_EQ(cases.size(), 7);
  for (const Json& expected : cases) {
    const Json actual = predicted(init, " --text " + quote(expected.at("text")) + " --text-pair " +
                                            quote(expected.at("text_pair")));
    EXPECT_EQ(actual.at("class"), expected.at("class"));
    EXPECT_NEAR(actual.at("probability"), expected.at("probability"), 1e-5);
  }
}

TEST_F(TextClasses, LearnsNewClassesReportsThemAndExportsThem) {
  std::string rows = "stars,body\n";
  for (int i = 0; i < 40; ++i) rows += i % 2 == 0 ? "<b>good,loom twill\n" : "bad,reed\n";
  write_file(scratch / "reviews.csv", rows);
  const Trained trained =
      train(weft() + "train --device cpu --mesh all:2 --steps 30 --warmup 0 --lr 0.01 --init " +
            init + " --fields text=body,label=stars --data " + quote(scratch / "reviews.csv"));
  EXPECT_EQ(trained.summary.at("test_accuracy"), 1);
  const std::string report = read_file(scratch / "run1/report.html");
  EXPECT_THAT(report, HasSubstr("Confusion matrix"));
  EXPECT_THAT(report, HasSubstr("&lt;b&gt;good"));

  output_of(weft() + "export --from " + trained.folder + " --to " + quote(scratch / "out"));
  const Json config = Json::parse(read_file(scratch / "out/config.json"));
  EXPECT_EQ(config.at("id2label"), Json({{"0", "<b>good"}, {"1", "bad"}}));
  EXPECT_EQ(config.at("architectures"), Json({"BertForSequenceClassification"}));
  const Json of_run = predicted(trained.folder, " --text reed");
  EXPECT_EQ(of_run.at("class"), "bad");
  EXPECT_EQ(predicted(quote(scratch / "out"), " --text reed"), of_run);
}

TEST_F(TextClasses, RefusesWhatIsNoClassifierOfTexts) {
  expect_refusal(weft() + "predict --device cpu --text a --from " +
                     quote(source_path("tests/reference/family-llama/init")),
                 {"classifies no texts"});
  expect_refusal(weft() + "predict --device cpu --text a --text b --text-pair c --from " + init,
                 {"one --text-pair for each --text"});
  write_file(scratch / "two.csv", "text,label\nloom,yes\nreed,no\nyarn,no\n");
  expect_refusal(weft() + "train --device cpu --lora 2 --init " + init + " --data " +
                     quote(scratch / "two.csv"),
                 {"has no head", "--lora would leave"});
}

TEST_F(TextClasses, TheMaskedHeadWorksOnlyOnMaskedPositions) {
  const auto flops = [](int vocab) {
    return total(plan(fmt::format("--model bert-base --cluster h100:1 --batch 1 --set context=200 "
                                  "--set vocab={}",
                                  vocab)),
                 {"product"}, "flops");
  };
  // Three products for each of the 30 masked positions.
  EXPECT_EQ(flops(2048) - flops(1024), 3 * 2.0 * 30 * 768 * 1024);
}

}  // namespace
}  // namespace weft::test
