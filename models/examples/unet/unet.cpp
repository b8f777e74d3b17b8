// A 3-D U-Net (Çiçek and others, 2016) that labels every voxel, with its volumes split in space:
//
//   unet train --data scans/ --mesh x:2,y:2,z:2 --layout depth:x,rows:y,cols:z
//   unet plan --cluster h100:2x8 --precision bf16 --mesh x:4,y:2,z:2 --layout depth:x,rows:y,cols:z
//
// scans/volume.npy is [examples, depth, rows, cols] or has channels last, and scans/labels.npy is
// [examples, depth, rows, cols]. A negative label is ignored. Each rank holds one block of every
// activation and the halo around it, and each node reads only its ranks' blocks of the files.
#include <weft/models/convolution.h>
#include <weft/task.h>

using namespace weft;

namespace {

Shape space_of(const Sizes& sizes) {
  return {sizes.dim("depth"), sizes.dim("rows"), sizes.dim("cols")};
}

Fields fields(const Sizes& sizes) {
  return {{"volume", space_of(sizes) + Shape{sizes.dim("channels")}},
          {"labels", space_of(sizes), DType::i32, sizes.count("classes")}};
}

// A layer's result needs another name than its input, so each goes back to `channels`.
Tensor two_convolutions(const Scope& scope, Tensor x, int64_t width) {
  const Dim filters{"filters", width};
  for (const char* name : {"first", "second"}) {
    x = conv_nd(scope / name / "conv", x,
                {.filters = filters, .sliding = {.padding = {1}}, .bias = false});
    x = rename(relu(batch_norm(scope / name / "norm", x, filters)), filters, "channels");
  }
  return x;
}

Tensor unet(const Scope& scope, Tensor x, const Sizes& sizes) {
  const int64_t levels = sizes.count("levels"), width = sizes.count("width");
  for (const Dim& axis : space_of(sizes)) {
    if (levels > 16 || axis.size % (1 << levels) != 0)
      throw InputError("the " + axis.name +
                       " of a volume must be a multiple of 2 to the power of `levels`");
  }
  std::vector<Tensor> skips;
  for (int64_t level = 0; level < levels; ++level) {
    skips.push_back(two_convolutions(scope / "down" / level, x, width << level));
    x = max_pool_nd(skips.back());
  }
  x = two_convolutions(scope / "bottom", x, width << levels);
  for (int64_t level = levels - 1; level >= 0; --level) {
    const Scope up = scope / "up" / level;
    x = conv_transposed(
        up / "enlarge", x,
        {.filters = {"filters", width << level}, .window = {2}, .sliding = {.stride = {2}}});
    x = two_convolutions(up, concat({skips[level], rename(x, "filters", "channels")}, "channels"),
                         width << level);
  }
  return conv_nd(scope / "head", x, {.filters = sizes.dim("classes"), .window = {1}});
}

Loss segment(const Scope& scope, const Batch& batch, const Model& /*model*/, const Sizes& sizes) {
  return cross_entropy_loss({unet(scope, batch["volume"], sizes)}, batch["labels"]);
}

}  // namespace

int main(int argc, char** argv) {
  const Model model{.name = "unet",
                    .summary = "a 3-D U-Net",
                    .sizes = {{"levels", 4}, {"width", 32}, {"classes", 2}},
                    .options = {{"batch", "1"}, {"optimizer", "adamw"}, {"lr", "0.001"}}};
  const Task task{.name = "segment",
                  .summary = "the class of each voxel",
                  .sizes = {{"depth", 512}, {"rows", 512}, {"cols", 512}, {"channels", 1}},
                  .fields = fields,
                  .loss = segment};
  return run_command(argc, argv, {model}, {task});
}
