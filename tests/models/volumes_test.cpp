// The example of a 3-D U-Net.
#include <random>

#include "runtime/files/files.h"
#include "tests/models/runs.h"
#include "tests/runtime/data/samples.h"

namespace weft::test {
namespace {

class Volumes : public Runs {
 protected:
  // Noise of 8 x 12 x 16, in which a voxel's class is whether it is bright.
  Volumes() {
    std::mt19937 random(1);
    std::vector<float> values(size_t{6} * 8 * 12 * 16);
    std::string labels;
    for (float& value : values) {
      value = static_cast<float>(random() % 100) / 100;
      labels += static_cast<char>(value > 0.95 ? -1 : value > 0.5 ? 1 : 0);
    }
    write_file(scratch / "scans/volume.npy", npy("<f4", {6, 8, 12, 16}, bytes_of(values)));
    write_file(scratch / "scans/labels.npy", npy("|i1", {6, 8, 12, 16}, labels));
  }

  const std::string unet = quote(build_path("tests/bin/unet")) + " ";
  const std::string command =
      unet +
      "train --set levels=2 --set width=4 --batch 2 --steps 5 --optimizer sgd --lr 0.1 --data " +
      quote(scratch / "scans");
  const std::string in_space = " --mesh x:2,y:2,z:2 --layout depth:x,rows:y,cols:z";
};

TEST_F(Volumes, EightRanksGiveTheLossesOfOne) {
  const Trained one = train(command + " --device cpu");
  EXPECT_LT(one.losses.back(), one.losses.front());
  expect_same(train(command + " --device cpu" + in_space), one);
  expect_same(
      train(command + " --device cpu --recompute --mesh x:3,y:2 --layout depth:x,filters:y"), one);
  SKIP_WITHOUT_HOSTS();
  expect_same(train(on_hosts(2, 4) + command + " --device cpu" + in_space), one);
}

TEST_F(Volumes, SoDoEmulatedGpus) {
  SKIP_WITHOUT_CUDA();
  expect_same(train(on_emulated_gpus(8) + command + " --steps 2" + in_space),
              train(command + " --steps 2 --device cpu"));
}

TEST_F(Volumes, NoRankOf16HoldsAWholeVolumeOf512Cubed) {
  const auto memory_on = [&](const std::string& options) {
    return Json::parse(output_of(unet + "plan --json --precision bf16 " + options));
  };
  const Json split =
      memory_on("--cluster h100:2x8 --mesh x:4,y:2,z:2 --layout depth:x,rows:y,cols:z");
  EXPECT_EQ(split.at("fits"), true);
  const Json whole = memory_on("--cluster h100:1");
  EXPECT_LT(split.at("memory_bytes"), whole.at("memory_bytes").get<double>() / 8);
  const double first_activation = 512.0 * 512 * 512 * 32 * 2;
  for (const Json& launch : split.at("launches"))
    EXPECT_LT(launch.at("bytes"), first_activation / 2) << launch;
}

}  // namespace
}  // namespace weft::test
