#include <gmock/gmock.h>

#include <cmath>

#include "runtime/plan/hardware.h"
#include "runtime/report/timing.h"
#include "runtime/settings/settings.h"
#include "runtime/train/sampling.h"
#include "tests/support/gpus.h"

namespace weft::test {
namespace {

using testing::HasSubstr;
using testing::StartsWith;

TEST(Numerics, KnownAnswersOnFourRanks) {
  const Outcome outcome = run(on_ranks(4) + quote(build_path("tests/bin/numerics_ranks")));
  EXPECT_EQ(outcome.status, 0) << outcome.out << outcome.err;
}

void expect_agreement(const std::string& launcher, const std::string& trials_and_device) {
  const ScratchFolder scratch;
  const Outcome outcome = run(launcher + quote(build_path("tests/bin/layouts_ranks")) + " " +
                                  quote(scratch / "runs") + " " + trials_and_device,
                              600);
  EXPECT_EQ(outcome.out, "all agree\n") << outcome.err;
}

TEST(RandomLayouts, AgreeWithOneRank) {
  expect_agreement(on_ranks(4), "30 cpu");
  expect_agreement(on_ranks(6), "12 cpu");
  expect_agreement(on_ranks(8), "12 cpu");
}

TEST(RandomLayouts, AgreeWithOneRankOnGpus) {
  SKIP_WITHOUT_CUDA();
  expect_agreement(on_gpus(4) + on_ranks(4), "2 cuda");
}

TEST(Schedule, FollowsItsFormulas) {
  const auto rate = [](const char* kind, const char* warmup, int64_t step) {
    return make_settings(
               {{{"lr", "2"}, {"schedule", kind}, {"warmup", warmup}, {"step-size", "10"}}})
        .schedule.rate_at(step, 104);
  };
  EXPECT_EQ(rate("constant", "4", 1), 0.5);
  EXPECT_EQ(rate("constant", "4", 4), 2);
  EXPECT_EQ(rate("cosine", "0", 1), 2);
  EXPECT_DOUBLE_EQ(rate("cosine", "4", 55), 1);
  EXPECT_EQ(rate("linear", "4", 5), 2);
  EXPECT_DOUBLE_EQ(rate("linear", "4", 80), 0.5);
  EXPECT_EQ(rate("step", "0", 10), 2);
  EXPECT_DOUBLE_EQ(rate("step", "0", 21), 0.02);
  EXPECT_DOUBLE_EQ(rate("inverse", "0", 10001), 2 * std::pow(2, -0.75));
}

TEST(Options, EveryOneSurvivesAFile) {
  Options options = with_defaults(
      {{{"data", "a \"b\"\\\n\xC3\xA9"}, {"steps", "7"}, {"gamma", "0.5"}}, {{"epsilon", 1e-12}}});
  const Options read = parse_options(to_text(options), "text");
  EXPECT_EQ(read.values, options.values);
  EXPECT_EQ(read.sizes, options.sizes);
}

TEST(Options, AFileHasTheLowestVersionThatHoldsIt) {
  EXPECT_THAT(to_text(with_defaults({})), StartsWith("version: 1\n"));
  const Options options = read_options(source_path("tests/released/version2.txtpb"));
  EXPECT_THAT(to_text(options), StartsWith("version: 2\n"));
  EXPECT_EQ(parse_options(to_text(options), "text").values, options.values);
  const Settings settings = make_settings(options);
  EXPECT_THAT(settings.frozen, testing::ElementsAre("transformer/wte", "transformer.h.0"));
  EXPECT_EQ(settings.optimizer.rate_factors.at("transformer/ln_f"), 0.5);
  EXPECT_EQ(
      std::tuple(settings.optimizer.beta1, settings.optimizer.beta2, settings.optimizer.epsilon),
      std::tuple(0.8, 0.95, 1e-6));
  EXPECT_EQ(
      std::tuple(settings.label_smoothing, settings.schedule.least_rate, settings.check_numerics),
      std::tuple(0.1, 1e-5, true));
}

TEST(Options, Version3HoldsRecordsMixturesAndAdapters) {
  const Options options = read_options(source_path("tests/released/version3.txtpb"));
  EXPECT_THAT(to_text(options), StartsWith("version: 3\n"));
  EXPECT_EQ(parse_options(to_text(options), "text").values, options.values);
  const Settings settings = make_settings(options);
  using testing::Pair;
  EXPECT_THAT(settings.mixture,
              testing::ElementsAre(Pair("/data/web", 0.7), Pair("/data/lang=de/chats.jsonl", 0.3)));
  EXPECT_THAT(settings.fields,
              testing::ElementsAre(Pair("messages", "turns"), Pair("text", "body")));
  EXPECT_TRUE(settings.pack && settings.document_masks);
  EXPECT_EQ(std::tuple(settings.lora, settings.lora_alpha), std::tuple(16, 8.5));
  // `data` is of version 1 until it repeats.
  EXPECT_THAT(to_text({{{"data", "a=1"}}}), StartsWith("version: 1\n"));
  EXPECT_THAT(to_text({{{"data", "a=1\nb=2"}}}), StartsWith("version: 3\n"));
}

TEST(Options, Version4HoldsAPipelinesChunks) {
  const Options options = read_options(source_path("tests/released/version4.txtpb"));
  EXPECT_THAT(to_text(options), StartsWith("version: 4\n"));
  EXPECT_EQ(parse_options(to_text(options), "text").values, options.values);
  EXPECT_EQ(make_settings(options).pipeline_chunks, 3);
}

TEST(Options, Version5HoldsATimeBetweenCheckpoints) {
  const Options options = read_options(source_path("tests/released/version5.txtpb"));
  EXPECT_THAT(to_text(options), StartsWith("version: 5\n"));
  EXPECT_EQ(parse_options(to_text(options), "text").values, options.values);
  EXPECT_TRUE(make_settings(options).skip_bad_examples);

  const auto interval = [](const std::string& text) {
    const Settings settings = make_settings(parse_options(text, "text"));
    return std::pair(settings.checkpoint_every, settings.checkpoint_seconds);
  };
  using Interval = std::pair<int64_t, double>;
  EXPECT_EQ(interval(""), Interval(0, 15 * 60));
  EXPECT_EQ(interval(to_text(options)), Interval(0, 600));
  EXPECT_EQ(interval("checkpoint_every: '1.5h'"), Interval(0, 5400));
  EXPECT_EQ(interval("# checkpoint_every: '1h'\ncheckpoint_every: 500"), Interval(500, 0));
  EXPECT_EQ(interval("checkpoint_every: 0"), Interval(0, 0));
  EXPECT_THAT(to_text({{{"checkpoint-every", "500"}}}), StartsWith("version: 1\n"));
  for (const char* wrong : {"10min", "5ms", "m", "1d", "1h30m", "0s"}) {
    EXPECT_THAT(error_of([&] {
                  make_settings({{{"checkpoint-every", wrong}}});
                }),
                testing::HasSubstr("a time like 30s, 10m or 2h"));
  }
}

TEST(Options, Version6HoldsAugmentationsAndMilestones) {
  const Options options = read_options(source_path("tests/released/version6.txtpb"));
  EXPECT_THAT(to_text(options), StartsWith("version: 6\n"));
  EXPECT_EQ(parse_options(to_text(options), "text").values, options.values);
  const Settings settings = make_settings(options);
  EXPECT_EQ(settings.augment, (Names{"crop", "flip"}));
  for (const auto& [step, rate] : {std::pair{30, 0.01}, {31, 0.001}, {60, 0.001}, {61, 0.0001}})
    EXPECT_DOUBLE_EQ(settings.schedule.rate_at(step, 90), rate);
}

TEST(Bottleneck, NamesTheCause) {
  const std::vector<Node> two_hosts = {{"a", {0, 1}}, {"b", {2}}};
  const auto sentence = [&](const std::vector<RankTime>& ranks) {
    return name_bottleneck(ranks, two_hosts);
  };
  EXPECT_THAT(sentence({{1, 9, 0}, {1, 9, 0}, {1, 0.1, 8.9}}),
              StartsWith("The loader is slow: b waits"));
  EXPECT_THAT(sentence({{2, 8, 0}, {9.5, 0.5, 0}, {2, 8, 0}}), StartsWith("Rank 1 lags: on a"));
  EXPECT_THAT(sentence({{2, 8, 0}, {2, 8, 0}, {3, 7, 0}}), StartsWith("The network is slow"));
  const RankTime crowded{.compute = 3, .communication = 7, .queued = 0.6};
  EXPECT_THAT(sentence({crowded, crowded, crowded}), StartsWith("There are too few CPUs"));
  EXPECT_THAT(sentence({{3, 7, 0}, {3, 7, 0}, crowded}), StartsWith("Rank 2 lags: on b it waits"));
  EXPECT_THAT(sentence({{9, 1, 0}, {9, 1, 0}, {9, 1, 0}}), StartsWith("Compute is the limit"));
  EXPECT_THAT(name_bottleneck({{1e-3, 0, 0, 9e7, 1e12}}, {{"a", {0}}}),
              HasSubstr("batch is too small: a step of 1 ms uses 9%"));
}

TEST(Sampling, FollowsTheProbabilitiesOfTheTopK) {
  const std::vector<float> logits = {std::log(1.0F) * 2, -1, std::log(3.0F) * 2};
  std::vector<int> counts(3);
  for (int draw = 0; draw < 4000; ++draw)
    ++counts[sample(logits, {.temperature = 2, .top_k = 2}, draw)];
  EXPECT_EQ(counts[1], 0);
  EXPECT_NEAR(counts[2], 3000, 100);
  EXPECT_EQ(sample(logits, {}, 0), 2);
}

TEST(Sampling, KeepsTheFewestTokensThatReachTopP) {
  const std::vector<float> logits = {std::log(0.15F), std::log(0.5F), std::log(0.05F),
                                     std::log(0.3F)};
  std::vector<int> counts(4);
  for (int draw = 0; draw < 4000; ++draw) {
    ++counts[sample(logits, {.temperature = 1, .top_p = 0.6}, draw)];
    EXPECT_EQ(sample(logits, {.temperature = 1, .top_p = 0}, draw), 1);
  }
  EXPECT_EQ(counts[1] + counts[3], 4000);
  EXPECT_NEAR(counts[1], 4000 * 0.5 / 0.8, 100);
}

TEST(Hardware, FilesOverrideAPresetAndNameTheirMistakes) {
  const Hardware hardware =
      parse_hardware("preset: \"a100:4x2\" inside_node { bandwidth: 1e10 }", "f");
  const Hardware again = parse_hardware(to_text(hardware), "f");
  EXPECT_EQ(again.devices(), 8);
  EXPECT_EQ(again.inside_node.bandwidth, 1e10);
  EXPECT_EQ(again.device.bf16_flops, find_hardware("a100").device.bf16_flops);
  EXPECT_THAT(error_of([] { parse_hardware("preset: \"cpu\"\ninside_node { bandwith: 1 }", "f"); }),
              HasSubstr("f, line 2: there is no setting 'bandwith'. Did you mean 'bandwidth'?"));
  EXPECT_THAT(error_of([] { find_hardware("h101:2x8"); }), HasSubstr("Did you mean 'h100'?"));
  EXPECT_THAT(error_of([] { find_hardware("h100:0x8"); }), HasSubstr("number of nodes"));
}

}  // namespace
}  // namespace weft::test
