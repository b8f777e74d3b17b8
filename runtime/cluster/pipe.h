// The two ends of a new pipe. A program that is started keeps only an end that it is handed.
#pragma once

#include <fcntl.h>

#include "layouts/messages.h"
#include "runtime/cluster/descriptor.h"

namespace weft {

struct Pipe {
  Pipe() {
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) != 0) fail("Cannot make a pipe: {}.", describe_errno());
    outlet = Descriptor(ends[0]);
    inlet = Descriptor(ends[1]);
  }

  Descriptor outlet, inlet;
};

}  // namespace weft
