#include "tests/runtime/checkpoint/large_manifest.h"

#include <gtest/gtest.h>

namespace weft::test {
namespace {

// The manifest is made from what rank 0 knows. Another rank then finds in it just the boxes that
// the compiler gives that rank.
void expect_small_and_right(int layers, int embed, int ranks) {
  const LargeJob job(layers, embed, ranks);
  const std::string bytes = job.manifest(job.tensors_of(0));
  EXPECT_LT(bytes.size(), 10'000'000);
  const Manifest manifest = decode_manifest(bytes);

  const int rank = ranks * 5 / 7;
  const std::vector<StoredTensor> tensors = job.tensors_of(rank);
  ASSERT_EQ(manifest.tensors.size(), tensors.size());
  int64_t own_elements = 0, all_elements = 0;
  for (size_t t = 0; t < tensors.size(); ++t) {
    const std::vector<RankBox> pieces = manifest.tensors[t].pieces_in(tensors[t].box);
    ASSERT_EQ(pieces.size(), tensors[t].bytes() > 0 ? 1 : 0) << tensors[t].name;
    all_elements += volume(manifest.tensors[t].whole());
    if (pieces.empty()) continue;
    EXPECT_EQ(pieces[0].box, tensors[t].box);
    EXPECT_EQ(pieces[0].rank == rank, writes(tensors[t], manifest.tensors[t], rank));
    if (pieces[0].rank == rank) own_elements += volume(pieces[0].box);
  }
  EXPECT_GT(own_elements, all_elements / ranks / 2);
  EXPECT_LT(own_elements, all_elements / ranks * 2);
}

TEST(LargeManifests, Of96By12288On1024Ranks) { expect_small_and_right(96, 12288, 1024); }
TEST(LargeManifests, Of96By12288On16384Ranks) { expect_small_and_right(96, 12288, 16384); }
TEST(LargeManifests, Of32By4096On4096Ranks) { expect_small_and_right(32, 4096, 4096); }

}  // namespace
}  // namespace weft::test
