// The scratch memory of each kernel of this back end, worked out on the host from sizes alone.
#pragma once

#include "kernels/cpu/staging.h"

namespace weft::kernels::cpu {

inline int64_t scratch_bytes(const Call& call) { return staged_form(call).scratch_bytes; }

}  // namespace weft::kernels::cpu
