// One small file through HTTP, with a progress bar.
#pragma once

#include <cstdint>
#include <string>

#include "runtime/files/files.h"

namespace weft {

// Gives why the server or the network failed, or nothing. Failing to write is thrown.
std::string download(const std::string& url, AtomicFile& out, int64_t max_bytes,
                     int patience_seconds);

}  // namespace weft
