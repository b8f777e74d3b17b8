// Layers: ops together with the parameters that they need. Parameters have PyTorch's names, and its
// shapes in files.
#pragma once

#include <optional>

#include "runtime/ops/ops.h"

namespace weft {

struct Linear {
  Shape in;
  Shape out;
  Shape each;                // Dimensions along which there is one layer each, such as experts.
  std::optional<Init> init;  // Of the weight, with a zero bias. By default both are as in PyTorch.
  Names in_file_order;       // How `in` flattens in files, if not as it is given.
  bool in_first = false;     // Files hold [in, out], as for GPT-2, and not [out, in].
  bool bias = true;
  // Memory holds [out, in], and not [in, out]. FSDP moves a weight without repacking it if the
  // dimension that it splits comes first.
  bool out_major = false;
};
// Maps the dimensions `in` to `out`, which share no name. In a numbered scope, --lora gives it an
// adapter.
Tensor linear(const Scope& scope, Tensor x, const Linear& layer, Where where = {});

struct Conv {
  Dim filters;  // Under another name than the image's channels.
  int64_t window = 3;
  int64_t stride = 1;
  int64_t padding = 0;
  bool bias = true;
};
Tensor conv2d(const Scope& scope, Tensor image, const Conv& layer, Where where = {});

// A table [rows, width] for `gather`.
Tensor embedding_table(const Scope& scope, const Dim& rows, const Dim& width, Init init,
                       Where where = {});
// A learned vector for each index of `position`, from a table of `limit` rows. It follows
// scope.positions() and scope.offset().
Tensor position_embedding(const Scope& scope, const Dim& position, int64_t limit, const Dim& width,
                          Init init, Where where = {});

Tensor layer_norm(const Scope& scope, Tensor x, const Dim& over, float epsilon = 1e-5F,
                  Where where = {});
Tensor rms_norm(const Scope& scope, Tensor x, const Dim& over, float epsilon = 1e-6F,
                Where where = {});
// Over all dimensions but `channels`, and so over the global batch, however that is split. Each
// micro-batch has its own statistics. Outside training, and in a frozen scope, it uses their
// running averages.
Tensor batch_norm(const Scope& scope, Tensor x, const Dim& channels, Where where = {});

// Attention of q, k and v that all have `position`. While generating it keeps up to `context` keys
// and values.
Tensor self_attention(const Scope& scope, Tensor q, Tensor k, Tensor v, const Attending& how,
                      int64_t context, Where where = {});

}  // namespace weft
