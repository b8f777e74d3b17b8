// Standard output and error that a run outlives.
#pragma once

namespace weft {

// From now on, what cannot be written to them is dropped: behind `| head`, a `tee` that Ctrl-C has
// ended, or a terminal that has hung up.
void outlive_output();

}  // namespace weft
