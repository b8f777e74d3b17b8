// The part of a training step that an op, or an instruction, belongs to.
#pragma once

#include <cstdint>

namespace weft {

enum class Phase : uint8_t { forward, backward, update };

}  // namespace weft
