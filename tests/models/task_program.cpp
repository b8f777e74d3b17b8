// A user's program with tasks that own_task lacks, for tasks_test.cpp. Most read .npy files.
#include <weft/task.h>

#include <cmath>

using namespace weft;

namespace {

Fields regression_fields(const Sizes& sizes) {
  return {{"x", {sizes.dim("features")}}, {"y", {sizes.dim("targets")}}};
}

Tensor hidden_layer(const Scope& scope, Tensor x, const Sizes& sizes) {
  return tanh(
      linear(scope / "body", x, {.in = {sizes.dim("features")}, .out = {sizes.dim("hidden")}}));
}

// Negative targets stand for missing ones. Zeros in x, as in an empty row, would give NaN.
Loss regress(const Scope& scope, const Batch& batch, const Model& /*model*/, const Sizes& sizes) {
  const Tensor hidden = hidden_layer(scope, log(batch["x"]), sizes);
  log_tensor(scope, "<x>", batch["x"]);
  const Tensor y =
      linear(scope / "head", hidden, {.in = {sizes.dim("hidden")}, .out = {sizes.dim("targets")}});
  return {
      .each = square(y - batch["y"]),
      .weight = greater_equal(batch["y"], 0),
      .metrics = {{"target", batch["y"]}, {"\"first\" <b>", unstack(batch["x"], "features")[0]}},
      .predictions = {{"y", y}}};
}

// With --set fault=N it is wrong in one of the ways that weft should name.
Loss faulty(const Scope& scope, const Batch& batch, const Model& /*model*/, const Sizes& sizes) {
  const Tensor hidden = hidden_layer(scope, batch["x"], sizes);
  const Tensor lowered = hidden - 5;
  const Tensor zero = hidden * 0;
  switch (sizes.count("fault", 0)) {
    case 1: return {log(lowered)};  // The line of the NaN.
    case 2: return {sqrt(zero)};    // The line of the infinite gradient.
    case 3: return {mean(hidden, {"batch"})};
    case 4: return {.each = hidden, .metrics = {{"lr", hidden}}};
    case 5: return {batch["z"]};
    default:
      return {softmax(where(less(hidden, -2), -INFINITY, hidden) -
                          where(equal(range(scope, sizes.dim("hidden")), 0), INFINITY, 0),
                      "hidden") *
              hidden};
  }
}

// A built-in model on the user's tokens, of which those with negative labels are not learned.
Fields completion_fields(const Sizes& sizes) {
  const Shape row = {{"position", sizes.count("context")}};
  return {{"tokens", row, DType::i32, sizes.count("vocab")},
          {"labels", row, DType::i32, sizes.count("vocab")}};
}

Loss complete(const Scope& scope, const Batch& batch, const Model& model, const Sizes& sizes) {
  return cross_entropy_loss(model.predict(scope, batch["tokens"], sizes), batch["labels"]);
}

// An autoencoder on a built-in reader, without its labels. With fault=1 its channels come first.
Fields image_fields(const Sizes& sizes) {
  const Shape plane = {sizes.dim("rows"), sizes.dim("cols")}, channels = {sizes.dim("channels")};
  return {{"images", sizes.count("fault", 0) == 1 ? channels + plane : plane + channels}};
}

Loss rebuild(const Scope& scope, const Batch& batch, const Model& /*model*/, const Sizes& sizes) {
  const Shape image = batch["images"].shape().without({"batch"}), code = {sizes.dim("hidden")};
  const Tensor coded = linear(scope / "encode", batch["images"], {.in = image, .out = code});
  return {square(linear(scope / "decode", coded, {.in = code, .out = image}) - batch["images"])};
}

struct Unreadable : Dataset {
  DataInfo info() const override { return {.train_examples = 9, .fingerprint = 1}; }
  void read(Split /*split*/, int64_t index, int64_t /*epoch*/,
            const Example& example) const override {
    example.floats("x")[0] = std::stof(index == 5 ? "five" : "1");
  }
};

}  // namespace

int main(int argc, char** argv) {
  const std::map<std::string, double> from_data = {{"features", 8}, {"targets", 1}};
  return run_command(
      argc, argv, {{.name = "net", .sizes = {{"hidden", 6}, {"fault", 0}}}},
      {{.name = "regress", .sizes = from_data, .fields = regression_fields, .loss = regress},
       {.name = "faulty", .sizes = from_data, .fields = regression_fields, .loss = faulty},
       {.name = "complete", .fields = completion_fields, .loss = complete},
       {.name = "rebuild",
        .sizes = {{"rows", 28}, {"cols", 28}, {"channels", 1}},
        .fields = image_fields,
        .open = open_images,
        .loss = rebuild},
       {.name = "unreadable",
        .sizes = from_data,
        .fields = regression_fields,
        .open = [](const DataRequest&) { return std::make_unique<Unreadable>(); },
        .loss = regress}});
}
