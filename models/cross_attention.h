// The layer that joins an encoder to a decoder. <weft/weft.h> leaves it out, so that programs with
// their own under this name still compile.
#pragma once

#include "runtime/ops/ops.h"

namespace weft {

// Attention of the target's q to the source's k and v. All three have `batch` and `position`, each
// with its own length. While generating, k and v are computed at the first token and then kept, and
// so the encoder runs only once.
Tensor cross_attention(const Scope& scope, Tensor q, Tensor k, Tensor v, const Attending& how,
                       Where where = {});

}  // namespace weft
