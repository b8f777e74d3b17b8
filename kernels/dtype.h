// The types of a tensor's elements.
#pragma once

#include <cstdint>

namespace weft {

// Arithmetic is done in fp32 whatever the type in memory, so integers are exact up to 2^24.
enum class DType : uint8_t { f32, bf16, i32 };

constexpr int64_t size_of(DType type) { return type == DType::bf16 ? 2 : 4; }

constexpr const char* name_of(DType type) {
  return type == DType::f32 ? "f32" : type == DType::bf16 ? "bf16" : "i32";
}

}  // namespace weft
