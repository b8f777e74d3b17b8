// Training from Caffe's solver and net files.
#include "tests/models/runs.h"
#include "tests/runtime/data/reading.h"

namespace weft::test {
namespace {

class Caffe : public Runs {
 protected:
  Caffe() {
    const auto data = open_image_data(source_path("tests/reference/lenet/images"));
    write_lmdb(scratch / "train_lmdb", images_of(*data, Split::train), Records::caffe);
    write_lmdb(scratch / "held/back_lmdb", images_of(*data, Split::test), Records::caffe);
    copy(tiny / "mean.binaryproto", scratch.path());
  }

  // The command for a solver with these fields, whose net has `from` replaced.
  std::string solving(const std::string& fields, const std::string& from = "",
                      const std::string& to = "") {
    std::string net = read_file(tiny / "net.prototxt");
    write_file(scratch / "net.prototxt", net.replace(net.find(from), from.size(), to));
    write_file(scratch / "solver.prototxt", "net: \"net.prototxt\"\n" + fields);
    return weft() + "train --config " + quote(scratch / "solver.prototxt") + " ";
  }

  void expect_formulas(const Json& expected, const std::string& launcher,
                       const std::string& options) {
    SCOPED_TRACE(expected.at("solver").dump() + options);
    const Trained trained = train(launcher + solving(expected.at("solver")) + "--init " +
                                  quote(tiny / "model.safetensors") + options);
    EXPECT_THAT(trained.losses,
                testing::Pointwise(testing::DoubleNear(2e-5),
                                   expected.at("losses").get<std::vector<double>>()));
    for (const char* field : {"test_loss", "test_accuracy", "test_top_3_accuracy", "test_examples"})
      EXPECT_NEAR(trained.summary.at(field), expected.at(field), 2e-5) << field;
  }

  const std::filesystem::path tiny = source_path("tests/reference/caffe");
  const Json cases = Json::parse(read_file(tiny / "cases.json"));
  const std::string plain = "base_lr: 0.1 lr_policy: \"fixed\" momentum: 0.9 max_iter: 4\n";
};

TEST_F(Caffe, FollowsTheFormulasOfEverySolver) {
  ASSERT_EQ(cases.size(), 6);
  for (const Json& expected : cases) expect_formulas(expected, "", " --device cpu");
  for (const char* split : {"all:3", "x:2,y:2 --layout rows:x,conv2:y,ip:y"})
    expect_formulas(cases[0], "", std::string(" --device cpu --mesh ") + split);
  SKIP_WITHOUT_CUDA();
  expect_formulas(cases[0], on_gpus(2), " --device cuda --mesh all:2");
}

TEST_F(Caffe, ARunNeedsNoneOfTheFilesAgain) {
  const std::string command =
      solving(plain + "solver_mode: CPU snapshot: 2 test_iter: 2 test_interval: 2");
  const Trained whole = train(command);
  EXPECT_EQ(whole.summary.at("test_examples"), 8);
  const Trained half = train(command + "--steps 2");
  for (const char* name : {"net.prototxt", "solver.prototxt", "mean.binaryproto"})
    std::filesystem::remove(scratch / name);
  output_of(weft() + "train --resume --device cpu --steps 4 --out " + half.folder);
  const Json tested =
      Json::parse(output_of(weft() + "eval --json --device cpu --test-limit 8 --from " +
                            half.folder + " --data " + quote(scratch / "held/back_lmdb")));
  EXPECT_NEAR(tested.at("loss"), whole.summary.at("test_loss"), 1e-6);
  const std::string picture = " " + quote(source_path("tests/reference/processors/tall.png"));
  EXPECT_EQ(output_of(weft() + "predict --device cpu --from " + half.folder + picture),
            output_of(weft() + "predict --device cpu --from " + whole.folder + picture));
}

TEST_F(Caffe, TestsOnTheDatabaseThatTheNetNames) {
  copy(scratch / "held/back_lmdb", scratch / "test_lmdb");
  const std::string command = solving(plain + "test_iter: 100", "held/back_lmdb", "train_lmdb");
  EXPECT_EQ(train(command + "--device cpu").summary.at("test_examples"), 32);
}

TEST_F(Caffe, TheModeGpuTakesACpuOnlyWhenItIsTold) {
  const std::string command = "CUDA_VISIBLE_DEVICES= " + solving(plain + "solver_mode: GPU");
  for (const char* options : {"", "--device auto", "--mesh all:2"})
    expect_refusal(command + options + " --out " + quote(scratch / "never"), {"--device cpu"});
  EXPECT_EQ(train(command + "--device cpu").summary.at("device"), "cpu");
}

TEST_F(Caffe, TrainsAnAutoencoderFromOneFile) {
  write_file(scratch / "solver.prototxt", R"(
    base_lr: 0.01 lr_policy: "fixed" max_iter: 8 test_state { stage: "a" } test_state { stage: "b" }
    net_param {
      layer { name: "in" type: "Data" top: "data" include { phase: TRAIN } include { stage: "a" }
              transform_param { scale: 0.00390625 } data_param { source: "train_lmdb" batch_size: 32 } }
      layer { name: "in" type: "Data" top: "data" include { phase: TEST stage: "b" }
              transform_param { scale: 0.00390625 } data_param { source: "held/back_lmdb" batch_size: 5 } }
      layer { name: "flat" type: "Flatten" bottom: "data" top: "flat" }
      layer { name: "code" type: "InnerProduct" bottom: "data" top: "code"
              inner_product_param { num_output: 8 weight_filler { type: "gaussian" sparse: 2 } } }
      layer { name: "squash" type: "Sigmoid" bottom: "code" top: "code" }
      layer { name: "back" type: "InnerProduct" bottom: "code" top: "back" inner_product_param { num_output: 400 } }
      layer { name: "loss" type: "SigmoidCrossEntropyLoss" bottom: "back" bottom: "flat" top: "loss" }
      layer { name: "pixels" type: "Sigmoid" bottom: "back" top: "pixels" }
      layer { name: "l2" type: "EuclideanLoss" bottom: "pixels" bottom: "flat" top: "l2" loss_weight: 0 }
    })");
  const std::string command =
      weft() + "train --device cpu --config " + quote(scratch / "solver.prototxt");
  const Trained trained = train(command);
  // The last layer starts as zeros, and so gives a half for every pixel.
  EXPECT_NEAR(trained.losses[0], 400 * std::log(2), 1e-3);
  EXPECT_LT(trained.losses.back(), trained.losses[0] - 1);
  expect_same(train(command + " --mesh all:2 --layout code:all"), trained, 1e-3);
  double squares = 0;
  const Images held =
      images_of(*open_image_data(source_path("tests/reference/lenet/images")), Split::test);
  for (const std::string& image : held.pixels) {
    for (const unsigned char pixel : image) squares += std::pow(pixel / 256.0 - 0.5, 2);
  }
  EXPECT_NEAR(train(command + " --steps 0").summary.at("test_layer_l2"), squares / 20, 1e-4);
}

TEST_F(Caffe, RefusesByNameAndLine) {
  const auto refused = [&](const std::string& command, const Names& words) {
    expect_refusal(command + "--device cpu --out " + quote(scratch / "never"), words);
  };
  refused(solving(plain, R"(type: "Sigmoid")",
                  "\ntype: \"Dropout\" dropout_param { dropout_ratio: 0.5 }"),
          {"net.prototxt, line 40", "'sigmoid2', which starts on line 39", "'Dropout'"});
  refused(solving(plain, "pad: 2", "padding: 2"),
          {"net.prototxt, line 19", "no setting 'padding'"});
  refused(solving(plain, R"(bottom: "norm1")", R"(bottom: "norm")"),
          {"line 30", "'norm', which no earlier"});
  refused(solving(plain, "\"xavier\"", "\"bilinear\""), {"line 15", "no filler 'bilinear'"});
  refused(solving(plain, "backend: LMDB", "backend: LEVELDB"), {"line 3", "LEVELDB"});
  refused(solving(plain, "kernel_size: 5", "kernel_size: 50"), {"the Convolution layer 'conv1'"});
  refused(solving(plain, "mean.binaryproto", "net.prototxt"), {"is no mean_file"});
  refused(solving("base_lr: 1 max_iter: 1\nlr_policy: \"sigmoid\""),
          {"solver.prototxt, line 3", "'sigmoid'"});
  refused(solving("lr_policy: \"fixed\" max_iter: 1"), {"has no base_lr"});
  refused(solving(plain) + "--set classes=12 ", {"num_output"});
  refused(solving(plain) + "--beta1 0.5 ", {"A solver has momentum"});
  refused(solving(plain, "group: 2", "group: 3"), {"'conv2': 4 channels and 6 outputs make no 3"});
  refused(solving(plain) + "--model lenet ", {"leave out --model"});
  refused(weft() + "train --config " + quote(scratch / "net.prototxt") + " ",
          {"Give --config the solver"});
}

}  // namespace
}  // namespace weft::test
