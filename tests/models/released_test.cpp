// What was written for the first release, or by it. The figures are that release's own.
#include "tests/models/runs.h"
#include "tests/runtime/data/samples.h"

namespace weft::test {
namespace {

using testing::DoubleNear;
using testing::Pointwise;

class Released : public Runs {
 protected:
  const std::string options =
      " --device cpu --data " + quote(source_path("tests/reference/lenet/images"));
};

TEST_F(Released, OwnModelGivesItsLosses) {
  const std::string command = quote(build_path("tests/bin/released_own_model")) +
                              " train --batch 12 --set width=4" + options;
  for (const char* mesh : {"", " --mesh all:2"}) {
    const Trained trained = train(command + mesh);
    EXPECT_THAT(trained.losses, Pointwise(DoubleNear(1e-5), {2.514273, 2.528002, 2.448696, 2.104715,
                                                             1.742551, 1.847300}));
    EXPECT_NEAR(trained.summary.at("test_loss"), 2.283219, 1e-5);
  }
}

TEST_F(Released, PredictTakesPicturesBesideARunsSettings) {
  const Trained trained = train(weft() + "train --model lenet --steps 1" + options);
  write_file(scratch / "a.png", png({20, 20, 1}, std::string(400, 'a')));
  EXPECT_THAT(output_of(weft() + "predict --from " + trained.folder + " --config " +
                        trained.folder + "/settings.txtpb " + quote(scratch / "a.png")),
              testing::ContainsRegex("a.png\t[0-9]\t0"));
}

TEST_F(Released, OwnLoopFindsItsLine) {
  const std::string output = output_of(on_ranks(2) + "env CUDA_VISIBLE_DEVICES= " +
                                       quote(build_path("tests/bin/released_own_loop")));
  EXPECT_THAT(output, testing::StartsWith("step 1: loss 5.40835\nstep 25: loss 2.2"));
  EXPECT_THAT(output, testing::EndsWith("y = 2.000 a -3.000 b +0.500 c +1.000\n"));
}

// Their checkpoints, after 3 steps, hold no count of the optimizer's steps.
TEST_F(Released, RunsGoOnAsTheyWouldHave) {
  const std::vector<double> adamw = {2.180192, 2.384434, 2.590836, 2.253440, 2.387589, 2.481799};
  const std::vector<double> adafactor = {2.180192, 2.385007, 2.624681,
                                         2.278599, 2.407255, 2.434928};
  for (const auto& [stored, folder, losses] :
       {std::tuple("adamw-run", "run1", adamw), {"adafactor-run", "run2", adafactor}}) {
    copy(source_path("tests/released") / stored, scratch / folder,
         std::filesystem::copy_options::recursive);
    EXPECT_THAT(train(weft() + "train --resume --steps 6 --mesh all:2" + options).losses,
                Pointwise(DoubleNear(2e-6), losses));
  }
}

}  // namespace
}  // namespace weft::test
