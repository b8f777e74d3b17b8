// A window's sweep along one axis of an image, for host and device.
#pragma once

#include "kernels/call.h"
#include "kernels/cuda/nest.h"
#include "kernels/random.h"

namespace weft::kernels::cuda {

// A sweep along one axis, with the extents of x and y there.
struct Axis {
  Sweep sweep;
  Index inputs;
  Index outputs;

  WEFT_HOST_DEVICE Index start(Index output) const { return output * sweep.stride - sweep.padding; }
  // The outputs whose windows cover `input` are [first(input), end(input)).
  WEFT_HOST_DEVICE Index first(Index input) const { return starting_by(input - sweep.size); }
  WEFT_HOST_DEVICE Index end(Index input) const { return starting_by(input); }

 private:
  // How many windows start at `input` or before it.
  WEFT_HOST_DEVICE Index starting_by(Index input) const {
    const Index reach = input + sweep.padding;
    if (reach < 0) return 0;
    const Index count = (sweep.stride == 1 ? reach : reach / sweep.stride) + 1;
    return count < outputs ? count : outputs;
  }
};

}  // namespace weft::kernels::cuda
