// ResNet and ViT: their folders, how they prepare pictures, and a new head.
#include <set>

#include "runtime/files/files.h"
#include "tests/models/plans.h"
#include "tests/runtime/data/reading.h"

namespace weft::test {
namespace {

class Pictures : public Runs {
 protected:
  static Json eval(const std::string& from, const std::string& data) {
    return Json::parse(output_of(weft() + "eval --json --device cpu --from " + from + data));
  }

  // A copy of the ResNet's folder with this preprocessor_config.json.
  std::string with_processor(const std::string& fields) {
    copy(resnet, scratch / "copy",
         std::filesystem::copy_options::overwrite_existing |
             std::filesystem::copy_options::recursive);
    write_file(scratch / "copy/preprocessor_config.json", fields);
    return quote(scratch / "copy");
  }

  const std::filesystem::path resnet = source_path("tests/reference/resnet-basic/init");
  const std::filesystem::path vit = source_path("tests/reference/vit/init");
  const std::filesystem::path processors = source_path("tests/reference/processors");
};

TEST_F(Pictures, HaveThePublishedNumbersOfParameters) {
  for (const auto& [model, parameters] : std::map<std::string, int64_t>{
           {"resnet18", 11'689'512}, {"resnet50", 25'557'032}, {"vit-base", 86'567'656}}) {
    EXPECT_EQ(plan("--cluster h100:8 --model " + model).at("parameters"), parameters);
  }
}

TEST_F(Pictures, AreResizedAndCroppedAsPillowDoes) {
  const Json expected = Json::parse(read_file(processors / "fitted.json"));
  for (const std::string name : {"wide", "tall", "tiny"}) {
    std::filesystem::create_directories(scratch / name / "test/0");
    std::filesystem::create_directories(scratch / name / "test/1");
    for (const char* label : {"test/0", "test/1"})
      copy(processors / (name + ".png"), scratch / name / label);
    for (const bool crops : {false, true}) {
      const Sizes sizes({{"rows", 10},
                         {"cols", 10},
                         {"channels", 3},
                         {"fit_filter", crops ? 3 : 2},
                         {"fit_crop", crops ? 0.7 : 1},
                         {"fit_stretch", crops ? 0 : 1}});
      const auto data = open_images({.path = scratch / name, .sizes = sizes, .needs_train = false});
      const std::vector<float> actual = example_of(*data, Split::test, 0).images;
      const Json& bytes = expected.at(crops ? "cropped" : "stretched").at(name);
      // Pillow cuts its filter off at the picture's edge, where zimg mirrors the picture. Elsewhere
      // each of the two directions may round the other way.
      for (size_t i = 0; i < actual.size(); ++i) {
        const size_t row = i / 30, col = i / 3 % 10;
        if (std::min(row, col) == 0 || std::max(row, col) == 9) continue;
        ASSERT_NEAR(actual[i] * 255, bytes.at(i), 2.01) << name << " " << crops << " " << i;
      }
    }
  }
}

TEST_F(Pictures, WithoutAProcessorKeepTheirSize) {
  const Json cases = Json::parse(read_file(resnet.parent_path() / "predicted.json"));
  std::istringstream lines(output_of(weft() + "predict --json --device cpu --from " +
                                     quote(resnet) + " " + quote(processors / "wide.png") + " " +
                                     quote(processors / "tall.png")));
  for (const Json& expected : cases) {
    Json actual;
    lines >> actual;
    EXPECT_EQ(actual.at("label"), expected[1]);
    EXPECT_NEAR(actual.at("probability"), expected[2], 1e-5);
  }
}

TEST_F(Pictures, WithoutAProcessorTheDataGivesTheSize) {
  write_class_folders(scratch / "photos/test", random_images(4, {30, 22, 1}, 2, 1));
  const std::string data = " --data " + quote(scratch / "photos");
  const Json expected = eval(quote(resnet), data + " --set rows=30 --set cols=22");
  EXPECT_EQ(eval(quote(resnet), data), expected);
  output_of(weft() + "export --from " + quote(resnet) + " --to " + quote(scratch / "out"));
  EXPECT_EQ(eval(quote(scratch / "out"), data), expected);
}

TEST_F(Pictures, AnExportIsTheModelAgainWithItsProcessor) {
  const std::string cropping =
      with_processor(R"({"size": 12, "crop_pct": 0.8, "image_mean": [0.3]})");
  for (const std::string& init : {cropping, quote(vit)}) {
    const Trained trained =
        train(weft() + "train --device cpu --steps 2 --batch 8 --init " + init + images);
    output_of(weft() + "export --from " + trained.folder + " --to " + quote(scratch / "out"));
    EXPECT_NEAR(eval(quote(scratch / "out"), images).at("loss"), trained.summary.at("test_loss"),
                1e-6);
    const std::string picture = " " + quote(processors / "tall.png");
    EXPECT_EQ(output_of(weft() + "predict --device cpu --from " + quote(scratch / "out") + picture),
              output_of(weft() + "predict --device cpu --from " + trained.folder + picture));
  }
}

TEST_F(Pictures, OtherClassesGetANewHead) {
  write_class_folders(scratch / "pets", random_images(24, {30, 22, 3}, 2, 1));
  std::filesystem::rename(scratch / "pets/0", scratch / "pets/cat");
  std::filesystem::rename(scratch / "pets/1", scratch / "pets/dog");
  const std::string command =
      weft() + "train --device cpu --steps 3 --batch 8 --freeze vit --augment crop,flip --init " +
      quote(vit) + " --data " + quote(scratch / "pets");
  const Trained trained = train(command);
  expect_same(train(command + " --mesh all:3"), trained);
  EXPECT_NE(train(command + " --augment none").losses, trained.losses);
  output_of(weft() + "export --from " + trained.folder + " --to " + quote(scratch / "out"));
  EXPECT_EQ(Json::parse(read_file(scratch / "out/config.json")).at("id2label"),
            Json({{"0", "cat"}, {"1", "dog"}}));
}

TEST_F(Pictures, AugmentingShiftsAndMirrorsOnlyTrainingImages) {
  const auto plain = open_images({.path = scratch / "images"});
  const auto varied = open_images({.path = scratch / "images", .augment = {"crop", "flip"}});
  EXPECT_EQ(example_of(*varied, Split::test, 3), example_of(*plain, Split::test, 3));
  const std::vector<float> whole = example_of(*plain, Split::train, 3).images;
  // An eighth of 20 or 18 is 2 pixels.
  std::set<std::vector<float>> possible, seen;
  for (int way = 0; way < 50; ++way) {
    std::vector<float> image(whole.size());
    for (int at = 0; at < 360; ++at) {
      const int row = at / 18 + way % 5 - 2,
                col = (way < 25 ? at % 18 : 17 - at % 18) + way / 5 % 5 - 2;
      if (row >= 0 && row < 20 && col >= 0 && col < 18) image[at] = whole[row * 18 + col];
    }
    possible.insert(image);
  }
  for (int epoch = 0; epoch < 500; ++epoch)
    seen.insert(example_of(*varied, Split::train, 3, epoch).images);
  EXPECT_TRUE(seen == possible);
}

TEST_F(Pictures, RefuseWhatWouldDiffer) {
  for (const auto& [fields, word] : std::map<std::string, std::string>{
           {R"({"resample": 0})", "resample = 0"},
           {R"({"image_processor_type": "DetrImageProcessor"})", "DetrImageProcessor"},
           {R"({"size": "large"})", "preprocessor_config.json is not as"},
           {R"({"image_std": 0})", "pixel_std must not be 0"}}) {
    expect_refusal(weft() + "eval --device cpu --from " + with_processor(fields) + images, {word});
  }
  expect_refusal(weft() + "train --model lenet --augment turn" + images, {"cannot be 'turn'"});
  expect_refusal(weft() + "train --model gpt-mini --augment flip" + text, {"is for images"});
}

// Together with its ReLU, a norm reads or writes its tensor 4 times forward and 8 times backward. A
// residual adds one to each.
TEST_F(Pictures, BatchNormIsFused) {
  const Json planned = plan("--model resnet18 --cluster h100:1 --precision bf16 --batch 64");
  const double normalized = 64 * 2'483'712.0 * 2;
  double bytes = 0;
  for (const Json& launch : planned.at("launches")) {
    const std::string origin = launch.at("origin");
    if (origin.find("normalization") != origin.npos && origin.find("pool") == origin.npos)
      bytes += launch.at("count").get<double>() * launch.at("bytes").get<double>();
  }
  EXPECT_GT(bytes, 11 * normalized);
  EXPECT_LT(bytes, 14 * normalized);
}

}  // namespace
}  // namespace weft::test
