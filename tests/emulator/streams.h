// Streams that run as late as they may: nothing happens until the host asks, and then the streams
// take turns in a seeded order that only their events constrain.
#pragma once

#include <functional>
#include <memory>

#include "tests/emulator/machine.h"

namespace weft::emulator {

// Returns false while it waits for another process, and is then called again. A graph runs a fresh
// copy at each launch.
using Work = std::function<bool()>;

// Queues the work, or adds it to the stream's capture. A graph that has it also holds `token`.
cudaError_t enqueue(cudaStream_t stream, Work work, std::shared_ptr<void> token = nullptr);

// The same for what the counters call a launch.
cudaError_t enqueue_launch(cudaStream_t stream, Work work, std::shared_ptr<void> token = nullptr);

// Whether the calling thread has a capture open. If so it is spoilt, since `call` is forbidden.
bool breaks_capture(const char* call);

// Runs the stream to its end, or all streams if it is null. Counts as a wait of the host.
void synchronize(cudaStream_t stream);

}  // namespace weft::emulator
