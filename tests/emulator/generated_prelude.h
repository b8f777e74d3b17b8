// Comes before each generated kernel when the stand-in for NVRTC compiles it.
#pragma once

#include "tests/emulator/device_code.h"

// Such an argument is shared by all threads, and may be 32 KB.
#undef __grid_constant__
#define __grid_constant__ &

#define fabsf __builtin_fabsf
#define expf __builtin_expf
#define logf __builtin_logf
#define sqrtf __builtin_sqrtf
#define tanhf __builtin_tanhf
#define erff __builtin_erff
#define sinf __builtin_sinf
#define cosf __builtin_cosf
#define floorf __builtin_floorf
#define powf __builtin_powf
#define fmaf __builtin_fmaf
#define fmaxf __builtin_fmaxf
#define fminf __builtin_fminf

template <class Arguments>
weft::emulator::Kernel describe_kernel(void (*kernel)(const Arguments&)) {
  const auto call = [](const void* function, const void* argument) {
    reinterpret_cast<void (*)(const Arguments&)>(const_cast<void*>(function))(
        *static_cast<const Arguments*>(argument));
  };
  return {call, reinterpret_cast<const void*>(kernel), sizeof(Arguments)};
}
