#include <gmock/gmock.h>

#include <set>

#include "layouts/messages.h"
#include "runtime/data/arrays/arrays.h"
#include "runtime/data/permutation.h"
#include "runtime/files/files.h"
#include "tests/runtime/data/image_source.h"
#include "tests/runtime/data/samples.h"
#include "tests/support/ranks.h"

namespace weft::test {
namespace {

using testing::Each;
using testing::ElementsAre;
using testing::EndsWith;
using testing::HasSubstr;

TEST(Permutation, IsOneToOneAndEven) {
  for (const int64_t size : {1, 2, 3, 64, 65, 1000, 4097}) {
    const Permutation shuffled(size, size);
    std::set<int64_t> seen;
    for (int64_t i = 0; i < size; ++i) seen.insert(shuffled(i));
    EXPECT_EQ(std::tuple(seen.size(), *seen.begin(), *seen.rbegin()),
              std::tuple(size, 0, size - 1));
  }
  int counts[5][5] = {};
  for (uint64_t key = 0; key < 2000; ++key)
    ++counts[Permutation(key, 5)(0)][Permutation(key, 5)(1)];
  for (int a = 0; a < 5; ++a) {
    for (int b = 0; b < 5; ++b) EXPECT_NEAR(counts[a][b], a == b ? 0 : 100, 40);
  }
}

// Every training example has its own label.
class Loading : public testing::Test {
 protected:
  Loading() {
    write_idx(folder / "train", images);
    write_idx(folder / "test", images.first(2));
  }
  std::vector<int> labels(const Batches& batches) {
    DataSource source = image_source(cluster, folder.path());
    Loader loader(source, batches, {{0, batches.batch}});
    std::vector<int> all;
    for (int64_t step = 0; step < batches.steps; ++step) {
      const LoadedBatch batch = loader.next();
      for (const int label : labels_of(batch, {0, batch.real_examples})) all.push_back(label);
    }
    return all;
  }
  Outcome on(const std::string& launcher, const std::string& arguments) const {
    return run(fmt::format("{} {} {} {}", launcher, quote(build_path("tests/bin/loader_ranks")),
                           quote(folder.path()), arguments),
               60);
  }
  static std::string steps_of(const Outcome& outcome) {
    return outcome.out.substr(0, outcome.out.find("loaded"));
  }

  ScratchFolder folder;
  Images images = random_images(9, {4, 4, 1}, 9, 0);
  Cluster cluster;
};

TEST_F(Loading, AShortBatchIsFilledWithNothing) {
  DataSource source = image_source(cluster, folder.path());
  Loader loader(source, {.batch = 8, .steps = 40}, {{0, 2}, {1, 3}, {6, 8}});
  for (int epoch = 0; epoch < 20; ++epoch) {
    const LoadedBatch full = loader.next();
    EXPECT_THAT(labels_of(full, {6, 8}), ElementsAre(6, 7));
    EXPECT_EQ(pixels_of(full, {7, 8})[5],
              static_cast<float>(static_cast<uint8_t>(images.pixels[7][5])) / 255);
    EXPECT_THAT(error_of([&] { labels_of(full, {2, 7}); }), HasSubstr("not loaded"));
    const LoadedBatch last = loader.next();
    EXPECT_EQ(last.real_examples, 1);
    EXPECT_THAT(labels_of(last, {0, 3}), ElementsAre(8, 0, 0));
    EXPECT_THAT(pixels_of(last, {6, 8}), Each(0));
  }
  EXPECT_EQ(loader.examples_loaded(), 20 * 6);
  EXPECT_THAT(error_of([&] { loader.next(); }), HasSubstr("one more"));
}

TEST_F(Loading, AStepDependsOnSeedAndNumberAlone) {
  const std::vector<int> whole = labels({.batch = 4, .shuffle = true, .seed = 1, .steps = 6});
  EXPECT_EQ(std::set(whole.begin(), whole.begin() + 9).size(), 9);
  EXPECT_EQ(std::set(whole.begin() + 9, whole.end()).size(), 9);
  EXPECT_FALSE(std::equal(whole.begin(), whole.begin() + 9, whole.begin() + 9));
  EXPECT_EQ(labels({.batch = 4, .shuffle = true, .seed = 1, .first_step = 4, .steps = 2}),
            std::vector(whole.begin() + 13, whole.end()));
  EXPECT_NE(labels({.batch = 4, .shuffle = true, .seed = 2, .steps = 6}), whole);
}

TEST_F(Loading, ABadRecordComesAtItsStep) {
  write_class_folders(folder / "pictures/train", images);
  write_class_folders(folder / "pictures/test", images);
  DataSource source = image_source(cluster, folder / "pictures");
  write_file(folder / "pictures/train/5/000005-0.png", "");
  Loader loader(source, {.batch = 2, .steps = 100}, {{0, 2}});
  EXPECT_THAT(labels_of(loader.next(), {0, 2}), ElementsAre(0, 1));
  EXPECT_THAT(labels_of(loader.next(), {0, 2}), ElementsAre(2, 3));
  EXPECT_THROW(loader.next(), InputError);
}

// Each example is its own number, but the odd ones cannot be read.
class EvenNumbers : public Dataset {
  DataInfo info() const override { return {.train_examples = 5}; }
  void read(Split /*split*/, int64_t index, int64_t /*epoch*/,
            const Example& example) const override {
    example.integers("n")[0] = static_cast<int32_t>(index);
    if (index % 2 == 1) throw std::runtime_error("odd");
  }
};

TEST_F(Loading, TheNextExampleStandsInForOneThatIsSkipped) {
  DataSource source(
      cluster, [] { return std::make_unique<EvenNumbers>(); },
      [](const DataInfo&) {
        return Fields{{"n", {}, DType::i32}};
      },
      /*needs_train=*/true,
      /*skips_bad_examples=*/true);
  Loader loader(source, {.batch = 3, .first_step = 1, .steps = 1}, {{0, 3}});
  const LoadedBatch batch = loader.next();
  // The last row only fills the batch, with a copy of the first.
  const auto* numbers = reinterpret_cast<const int32_t*>(batch.values(0, {0, 3}).data());
  EXPECT_THAT(std::vector(numbers, numbers + 3), ElementsAre(4, 4, 4));
  ASSERT_EQ(batch.bad.size(), 1);
  EXPECT_EQ(std::pair(batch.bad[0].row, batch.bad[0].index), std::pair(0L, 3L));
  EXPECT_THAT(batch.bad[0].reason, HasSubstr("training example 3: odd"));
}

TEST_F(Loading, ANodeReadsOnlyItsPartOfAnArray) {
  // Two examples of 3 x 4. What lies outside the part could not be read as whole numbers.
  std::vector<double> values(24, 0.5);
  for (const int at : {5, 6, 9, 10, 17, 18, 21, 22}) values[at] = at;
  for (const char* split : {"train", "test"})
    write_file(folder / "arrays" / split / "x.npy", npy("<f8", {2, 3, 4}, bytes_of(values)));
  const Fields fields = {{"x", {{"a", 3}, {"b", 4}}, DType::i32}};
  DataSource source(
      cluster, [&] { return open_arrays({.path = folder / "arrays"}, fields, {}); },
      [&](const DataInfo&) { return Fields(fields); }, /*needs_train=*/true,
      /*skips_bad_examples=*/true);
  Loader loader(source, {.batch = 2, .steps = 1}, {{0, 2}}, {{{1, 3}, {1, 3}}});
  const LoadedBatch batch = loader.next();
  EXPECT_TRUE(batch.bad.empty());
  const std::span<const std::byte> bytes = batch.values(0, {0, 2});
  EXPECT_THAT(std::span(reinterpret_cast<const int32_t*>(bytes.data()), bytes.size() / 4),
              ElementsAre(5, 6, 9, 10, 17, 18, 21, 22));
}

TEST_F(Loading, RanksSeeTheExamplesOfOne) {
  const Outcome one = on("", "8 40");
  const Outcome five = on(on_ranks(5), "8 40");
  EXPECT_EQ(steps_of(five), steps_of(one)) << five.err;
  EXPECT_THAT(five.out, EndsWith("loaded 180 180 180 180 180\n"));
}

TEST_F(Loading, ARankThatLeavesHoldsNobodyUp) {
  EXPECT_EQ(on(on_ranks(3), "6 40 1").status, 0);
  const Outcome without_loader = on(on_ranks(3), "6 40 0");
  EXPECT_EQ(without_loader.status, 1);
  EXPECT_THAT(without_loader.err, HasSubstr("closed its loader"));
}

TEST_F(Loading, EachHostLoadsItsOwnRowsOfTheSameData) {
  SKIP_WITHOUT_HOSTS();
  const std::string hosts = on_hosts(2, 2);
  const Outcome two = on(hosts, "8 2");
  EXPECT_EQ(steps_of(two), steps_of(on("", "8 2"))) << two.err;
  EXPECT_THAT(two.out, EndsWith("loaded 5 5 4 4\n"));

  write_idx(folder / "other/train", random_images(9, {4, 4, 1}, 9, 1));
  const std::string setup = fmt::format("[ $NODE = 0 ] || mount --bind {}/other {}",
                                        folder.path().string(), folder.path().string());
  const Outcome differing = on("NODE_SETUP=" + quote(setup) + " " + hosts, "8 2");
  EXPECT_EQ(differing.status, 2);
  EXPECT_THAT(differing.err, HasSubstr("node1"));
}

}  // namespace
}  // namespace weft::test
