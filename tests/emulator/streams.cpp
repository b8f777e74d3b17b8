#include "tests/emulator/streams.h"

#include <algorithm>
#include <chrono>
#include <deque>
#include <thread>

namespace weft::emulator {
namespace {

using Clock = std::chrono::steady_clock;

struct Lane;

// The moment when a lane has done so many tasks.
struct Point {
  std::shared_ptr<Lane> lane;
  int64_t count = 0;
  bool reached() const;
};

struct Task {
  Point after;
  Work work;
};

// The queue of a stream, or of one branch of a launched graph.
struct Lane {
  std::deque<Task> tasks;
  int64_t done = 0;
};

bool Point::reached() const { return lane == nullptr || lane->done >= count; }

// A call made during a capture. A launch of the graph makes the calls again.
struct Step {
  int branch = 0;
  Work work;
  int after = -1;  // The step of another branch to wait for.
  cudaEvent_t external = nullptr;
};

// For each branch, the last of its steps that is known to come earlier.
using History = std::map<int, int>;

struct Capture {
  std::vector<Step> steps;
  std::vector<cudaStream_t> streams;  // By branch.
  std::vector<std::shared_ptr<void>> tokens;
  bool spoilt = false;
};

thread_local std::shared_ptr<Capture> open_capture;

std::vector<std::shared_ptr<Lane>>& busy_lanes() {
  static auto& lanes = *new std::vector<std::shared_ptr<Lane>>;
  return lanes;
}

Point end_of(const std::shared_ptr<Lane>& lane) {
  return {lane, lane->done + std::ssize(lane->tasks)};
}

Point push(const std::shared_ptr<Lane>& lane, Task task) {
  auto& lanes = busy_lanes();
  if (std::find(lanes.begin(), lanes.end(), lane) == lanes.end()) lanes.push_back(lane);
  lane->tasks.push_back(std::move(task));
  return end_of(lane);
}

// Runs tasks until `done` holds or none can run. A lane goes as far as it can before a lane of
// lower rank makes a single step.
bool advance(const std::function<bool()>& done) {
  auto& lanes = busy_lanes();
  std::erase_if(lanes, [](const auto& lane) { return lane->tasks.empty(); });
  std::shuffle(lanes.begin(), lanes.end(), machine().random);
  const auto step = [](const std::shared_ptr<Lane>& lane) {
    if (lane->tasks.empty()) return false;
    const Task& task = lane->tasks.front();
    if (!task.after.reached() || (task.work && !task.work())) return false;
    lane->tasks.pop_front();
    ++lane->done;
    return true;
  };
  while (!done()) {
    if (std::none_of(lanes.begin(), lanes.end(), step)) return false;
  }
  return true;
}

}  // namespace
}  // namespace weft::emulator

using namespace weft::emulator;

struct CUstream_st {
  int gpu = machine().touch();
  std::shared_ptr<Lane> lane = std::make_shared<Lane>();
  std::shared_ptr<Capture> capture;
  int branch = 0;
  History history;

  int note(Step step) {
    step.branch = branch;
    capture->steps.push_back(std::move(step));
    return history[branch] = static_cast<int>(capture->steps.size()) - 1;
  }
};

struct CUevent_st {
  bool timed = false;
  Point point;
  std::shared_ptr<Clock::time_point> time;
  // After a record inside a capture, the event is only an edge of that graph.
  int step = -1;
  std::weak_ptr<Capture> capture;
  History history;

  void record(const std::shared_ptr<Lane>& lane) {
    step = -1;
    time = std::make_shared<Clock::time_point>();
    point = push(lane, {{}, [stamp = time] { return *stamp = Clock::now(), true; }});
  }
};

struct CUgraph_st {
  std::shared_ptr<Capture> capture;
};

struct CUgraphExec_st {
  std::shared_ptr<Capture> capture;
};

namespace weft::emulator {

cudaError_t enqueue(cudaStream_t stream, Work work, std::shared_ptr<void> token) {
  if (stream == nullptr) return reject(cudaErrorInvalidValue, "work went to the default stream");
  if (stream->gpu != machine().touch()) {
    return reject(cudaErrorInvalidResourceHandle, "work went to a stream of another GPU");
  }
  if (stream->capture) {
    stream->note({.work = std::move(work)});
    stream->capture->tokens.push_back(std::move(token));
  } else {
    push(stream->lane, {{}, std::move(work)});
  }
  return cudaSuccess;
}

cudaError_t enqueue_launch(cudaStream_t stream, Work work, std::shared_ptr<void> token) {
  if (stream != nullptr && !stream->capture) ++machine().counters.launches;
  return enqueue(stream, std::move(work), std::move(token));
}

bool breaks_capture(const char* call) {
  if (!open_capture) return false;
  return open_capture->spoilt = reject(true, std::string(call) + " was called during a capture");
}

void synchronize(cudaStream_t stream) {
  ++machine().counters.host_waits;
  const auto idle = [&] {
    if (stream != nullptr) return stream->lane->tasks.empty();
    return std::all_of(busy_lanes().begin(), busy_lanes().end(),
                       [](const auto& lane) { return lane->tasks.empty(); });
  };
  while (!advance(idle)) std::this_thread::sleep_for(std::chrono::microseconds(200));
}

}  // namespace weft::emulator

cudaError_t cudaDeviceGetStreamPriorityRange(int* least, int* greatest) {
  *least = 0;
  *greatest = -5;
  return cudaSuccess;
}

cudaError_t cudaStreamCreateWithFlags(cudaStream_t* stream, unsigned /*flags*/) {
  const ApiCall call;
  *stream = new CUstream_st;
  return cudaSuccess;
}

cudaError_t cudaStreamCreateWithPriority(cudaStream_t* stream, unsigned flags, int /*priority*/) {
  return cudaStreamCreateWithFlags(stream, flags);
}

cudaError_t cudaStreamDestroy(cudaStream_t stream) {
  const ApiCall call;
  delete stream;
  return cudaSuccess;
}

cudaError_t cudaStreamSynchronize(cudaStream_t stream) {
  const ApiCall call;
  if (breaks_capture("cudaStreamSynchronize")) return cudaErrorStreamCaptureUnsupported;
  synchronize(stream);
  return cudaSuccess;
}

cudaError_t cudaEventCreateWithFlags(cudaEvent_t* event, unsigned flags) {
  const ApiCall call;
  machine().touch();
  *event = new CUevent_st{(flags & cudaEventDisableTiming) == 0};
  return cudaSuccess;
}

cudaError_t cudaEventDestroy(cudaEvent_t event) {
  const ApiCall call;
  delete event;
  return cudaSuccess;
}

cudaError_t cudaEventRecordWithFlags(cudaEvent_t event, cudaStream_t stream, unsigned flags) {
  const ApiCall call;
  if (flags == cudaEventRecordExternal) {
    if (!stream->capture)
      return reject(cudaErrorIllegalState, "an external record needs a capture");
    stream->note({.external = event});
  } else if (stream->capture) {
    event->step = stream->note({});
    event->capture = stream->capture;
    event->history = stream->history;
  } else {
    event->record(stream->lane);
  }
  return cudaSuccess;
}

cudaError_t cudaEventRecord(cudaEvent_t event, cudaStream_t stream) {
  return cudaEventRecordWithFlags(event, stream, cudaEventRecordDefault);
}

cudaError_t cudaStreamWaitEvent(cudaStream_t stream, cudaEvent_t event, unsigned /*flags*/) {
  const ApiCall call;
  if (event->step < 0 && !stream->capture) {
    push(stream->lane, {event->point, nullptr});
    return cudaSuccess;
  }
  if (event->step < 0 || !open_capture || event->capture.lock() != open_capture) {
    return reject(cudaErrorStreamCaptureIsolation, "a wait crosses the edge of a capture");
  }
  if (!stream->capture) {
    stream->capture = open_capture;
    stream->branch = static_cast<int>(open_capture->streams.size());
    open_capture->streams.push_back(stream);
  }
  for (const auto& [branch, step] : event->history) {
    stream->history[branch] = std::max(stream->history[branch], step);
  }
  stream->note({.after = event->step});
  return cudaSuccess;
}

cudaError_t cudaEventQuery(cudaEvent_t event) {
  const ApiCall call;
  if (breaks_capture("cudaEventQuery")) return cudaErrorStreamCaptureUnsupported;
  if (event->step >= 0) return reject(cudaErrorCapturedEvent, "a captured event was queried");
  const auto reached = [&] { return event->point.reached(); };
  return reached() || (machine().random() % 4 != 0 && advance(reached)) ? cudaSuccess
                                                                        : cudaErrorNotReady;
}

cudaError_t cudaEventElapsedTime(float* milliseconds, cudaEvent_t start, cudaEvent_t end) {
  const ApiCall call;
  for (cudaEvent_t event : {start, end}) {
    if (!event->timed || !event->time || event->step >= 0) {
      return reject(cudaErrorInvalidResourceHandle, "an event has no time");
    }
    if (!event->point.reached()) return cudaErrorNotReady;
  }
  *milliseconds = std::chrono::duration<float, std::milli>(*end->time - *start->time).count();
  return cudaSuccess;
}

cudaError_t cudaStreamBeginCapture(cudaStream_t stream, cudaStreamCaptureMode /*mode*/) {
  const ApiCall call;
  if (open_capture) return reject(cudaErrorIllegalState, "a capture is open already");
  stream->capture = open_capture = std::make_shared<Capture>(Capture{.streams = {stream}});
  return cudaSuccess;
}

cudaError_t cudaStreamEndCapture(cudaStream_t stream, cudaGraph_t* graph) {
  const ApiCall call;
  *graph = nullptr;
  if (!open_capture || open_capture->streams[0] != stream) return cudaErrorStreamCaptureUnmatched;
  const std::shared_ptr<Capture> capture = std::move(open_capture);
  bool joined = true;
  for (int i = 0; i < std::ssize(capture->steps); ++i) {
    const Step& step = capture->steps[i];
    if (step.work || step.external != nullptr) joined = joined && i <= stream->history[step.branch];
  }
  for (cudaStream_t member : capture->streams) *member = {member->gpu, member->lane};
  if (capture->spoilt) return cudaErrorStreamCaptureInvalidated;
  if (!joined) return reject(cudaErrorStreamCaptureUnjoined, "a stream never rejoined its capture");
  *graph = new CUgraph_st{capture};
  return cudaSuccess;
}

cudaError_t cudaGraphInstantiateWithFlags(cudaGraphExec_t* executable, cudaGraph_t graph,
                                          unsigned long long /*flags*/) {
  const ApiCall call;
  ++machine().counters.allocations;
  *executable = new CUgraphExec_st{graph->capture};
  return cudaSuccess;
}

cudaError_t cudaGraphLaunch(cudaGraphExec_t graph, cudaStream_t stream) {
  const ApiCall call;
  ++machine().counters.graph_launches;
  std::vector<std::shared_ptr<Lane>> lanes = {stream->lane};
  while (lanes.size() < graph->capture->streams.size()) lanes.push_back(std::make_shared<Lane>());
  std::vector<Point> points;
  for (const Step& step : graph->capture->steps) {
    if (step.external != nullptr) step.external->record(lanes[step.branch]);
    points.push_back(
        push(lanes[step.branch], {step.after < 0 ? Point{} : points[step.after], step.work}));
  }
  return cudaSuccess;
}

cudaError_t cudaGraphDestroy(cudaGraph_t graph) {
  const ApiCall call;
  delete graph;
  return cudaSuccess;
}

cudaError_t cudaGraphExecDestroy(cudaGraphExec_t graph) {
  const ApiCall call;
  delete graph;
  return cudaSuccess;
}
