// The scratch memory of each kernel of this back end, worked out on the host from sizes alone.
#pragma once

#include "kernels/call.h"

namespace weft::kernels::cpu {

inline int64_t scratch_bytes(const Call& /*call*/) { return 0; }

}  // namespace weft::kernels::cpu
