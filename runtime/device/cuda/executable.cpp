#include "runtime/device/cuda/executable.h"

#include <nvtx3/nvToolsExt.h>

#include <array>

#include "layouts/messages.h"

namespace weft::cuda {
namespace {

using kernels::cuda::Launch;
using kernels::cuda::LaunchList;

// An instruction without its views.
struct Step {
  enum class Kind : uint8_t { call, collective, wait };
  Kind kind = Kind::call;
  std::string origin;
  int awaited = -1;  // For a wait: the last collective that it covers, as an instruction.
  Event ended;       // For a collective: what a wait joins.
  std::array<std::vector<Launch>, kRunsInFlight> launches;  // Each slot has its own addresses.
};

class CudaExecutable : public Executable {
 public:
  CudaExecutable(Context& context, const Program& program, bool profile)
      : context_(context),
        profile_(profile),
        input_bytes_(program.input_bytes),
        output_bytes_(program.output_bytes),
        steps_(program.instructions.size()) {
    classify(program);
    // Compiling comes before the exchange in connect(), so that no rank's first collective has to
    // wait for another's compiler.
    for (int s = 0; s < kRunsInFlight; ++s) prepare_calls(program, s);
    context_.communicators.connect(program.groups);
    for (int s = 0; s < kRunsInFlight; ++s) prepare_collectives(program, s);
    for (int i = 0; i <= kRunsInFlight; ++i) staging_.push_back(allocate_pinned(input_bytes_));
    for (Slot& slot : own_slots_) slots_.push_back(&slot);
    for (const PinnedMemory& memory : staging_) inputs_.push_back(memory.get());
    context_.slots.splice(context_.slots.end(), own_slots_);
    context_.staging.splice(context_.staging.end(), staging_);
  }

  ~CudaExecutable() override {
    context_.come_to_rest();
    if (context_.is_wedged()) return;
    context_.slots.remove_if([&](const Slot& slot) {
      return std::find(slots_.begin(), slots_.end(), &slot) != slots_.end();
    });
    context_.staging.remove_if([&](const PinnedMemory& memory) {
      return std::find(inputs_.begin(), inputs_.end(), memory.get()) != inputs_.end();
    });
  }

  // There is one more of these than runs in flight, so the next one is never being uploaded.
  std::span<std::byte> input() override {
    return {inputs_[launched_ % inputs_.size()], static_cast<size_t>(input_bytes_)};
  }

  void launch() override {
    if (launched_ - finished_ == kRunsInFlight)
      fail("too many runs are in flight; finish one first");
    context_.select();
    try {
      const auto s = static_cast<int>(launched_ % kRunsInFlight);
      if (launched_ > 0 && !profile_ && !slots_[s]->graph) capture(s);
      enqueue(s);
    } catch (const std::exception&) {
      context_.give_up();
      throw;
    }
    ++launched_;
  }

  RunResult finish() override {
    if (finished_ == launched_) fail("no run is in flight");
    context_.select();
    const Slot& slot = *slots_[finished_++ % kRunsInFlight];
    context_.await(&slot);
    const auto time_of = [&](const Event& event) { return seconds_between(slot.start, event); };
    RunResult result{{slot.result.get(), static_cast<size_t>(output_bytes_)}, time_of(slot.end)};
    for (size_t i = 0; i < steps_.size(); ++i) {
      if (const int awaited = steps_[i].awaited; awaited >= 0) {
        result.communication_seconds +=
            std::max(time_of(slot.ends[awaited]) - time_of(slot.begins[i]), 0.0);
      }
      if (profile_) result.spans.push_back({time_of(slot.begins[i]), time_of(slot.ends[i])});
    }
    return result;
  }

 private:
  void classify(const Program& program) {
    std::vector<int> collectives;
    int covered = 0;
    for (size_t i = 0; i < steps_.size(); ++i) {
      const Instruction& instruction = program.instructions[i];
      Step& step = steps_[i];
      step.origin = instruction.origin;
      if (std::holds_alternative<Collective>(instruction.work)) {
        step.kind = Step::Kind::collective;
        step.ended = make_event(false);
        collectives.push_back(static_cast<int>(i));
      } else if (const auto* wait = std::get_if<Wait>(&instruction.work)) {
        step.kind = Step::Kind::wait;
        if (wait->collectives > covered) step.awaited = collectives.at(wait->collectives - 1);
        covered = std::max(covered, wait->collectives);
      }
    }
  }

  std::vector<std::byte*> addresses(const Program& program, const Slot& slot) const {
    const std::array regions = {context_.state.get(), context_.arena.get(), slot.input.get(),
                                slot.output.get()};
    std::vector<std::byte*> starts(program.buffers.size());
    std::transform(program.buffers.begin(), program.buffers.end(), starts.begin(),
                   [&](const Buffer& buffer) {
                     return regions[static_cast<size_t>(buffer.region)] + buffer.offset;
                   });
    return starts;
  }

  void prepare_calls(const Program& program, int s) {
    Slot& slot = own_slots_.emplace_back();
    slot.input = allocate(input_bytes_);
    slot.output = allocate(output_bytes_);
    slot.result = allocate_pinned(output_bytes_);
    slot.bytes = input_bytes_ + output_bytes_;
    const std::vector<std::byte*> buffers = addresses(program, slot);
    for (size_t i = 0; i < steps_.size(); ++i) {
      Step& step = steps_[i];
      slot.begins.push_back(profile_ || step.awaited >= 0 ? make_event(true) : nullptr);
      slot.ends.push_back(profile_ || step.ended ? make_event(true) : nullptr);
      if (const auto* call = std::get_if<kernels::Call>(&program.instructions[i].work)) {
        const int64_t room = call->scratch < 0 ? 0 : program.buffers[call->scratch].bytes;
        if (room < kernels::cuda::scratch_bytes(*call)) {
          fail("{} has too little scratch memory: weft and its CUDA module are of different builds",
               step.origin);
        }
        LaunchList list{context_.libraries, buffers, program.tf32};
        prepare_call(list, *call);
        step.launches[s] = std::move(list.launches);
      }
    }
  }

  void prepare_collectives(const Program& program, int s) {
    Slot& slot = *std::next(own_slots_.begin(), s);
    const std::vector<std::byte*> buffers = addresses(program, slot);
    const LaunchList list{context_.libraries, buffers};
    for (size_t i = 0; i < steps_.size(); ++i) {
      if (const auto* collective = std::get_if<Collective>(&program.instructions[i].work)) {
        const Group& group = program.groups[collective->group];
        steps_[i].launches[s] = {context_.communicators.prepare(list, *collective, group)};
        slot.collectives.push_back({&slot.ends[i], describe(*collective, group)});
      }
    }
  }

  // Puts the program on the streams. All collectives go to one stream, in the program's order.
  void issue(int s, bool capturing) const {
    const Slot& slot = *slots_[s];
    for (size_t i = 0; i < steps_.size(); ++i) {
      const Step& step = steps_[i];
      const bool communicates = step.kind == Step::Kind::collective;
      cudaStream_t stream = (communicates ? context_.communication : context_.compute).get();
      // In a capture only an external record leaves an event that the host can query.
      const auto mark = [&](const Event& event) {
        if (!event) return;
        check(
            cudaEventRecordWithFlags(event.get(), stream,
                                     capturing ? cudaEventRecordExternal : cudaEventRecordDefault),
            "recording an event");
      };
      if (profile_) nvtxRangePushA(step.origin.c_str());
      if (communicates) order(context_.compute, fork_, context_.communication);
      mark(slot.begins[i]);
      for (const Launch& launch : step.launches[s]) launch(stream);
      if (communicates) check(cudaEventRecord(step.ended.get(), stream), "recording an event");
      if (step.awaited >= 0) {
        check(cudaStreamWaitEvent(stream, steps_[step.awaited].ended.get(), 0),
              "joining two streams");
      }
      mark(slot.ends[i]);
      if (profile_) nvtxRangePop();
    }
    if (!slot.collectives.empty()) order(context_.communication, join_, context_.compute);
  }

  void capture(int s) {
    cudaStream_t stream = context_.compute.get();
    // NCCL's own threads go on calling CUDA meanwhile, which a global capture would forbid.
    check(cudaStreamBeginCapture(stream, cudaStreamCaptureModeThreadLocal), "starting a capture");
    std::exception_ptr failure;
    try {
      issue(s, true);
    } catch (const std::exception&) {
      failure = std::current_exception();
    }
    cudaGraph_t recording = nullptr;
    const cudaError_t status = cudaStreamEndCapture(stream, &recording);
    const Owned<cudaGraph_t, cudaGraphDestroy> owner(recording);
    if (failure) std::rethrow_exception(failure);
    check(status, "capturing a graph");
    cudaGraphExec_t graph = nullptr;
    check(cudaGraphInstantiateWithFlags(&graph, recording, cudaGraphInstantiateFlagUseNodePriority),
          "instantiating a graph");
    slots_[s]->graph.reset(graph);
  }

  void enqueue(int s) {
    const Slot& slot = *slots_[s];
    cudaStream_t stream = context_.compute.get();
    if (input_bytes_ > 0) {
      check(cudaMemcpyAsync(slot.input.get(), input().data(), input_bytes_, cudaMemcpyHostToDevice,
                            context_.upload.get()),
            "uploading the input");
      order(context_.upload, slot.uploaded, context_.compute);
    }
    check(cudaEventRecord(slot.start.get(), stream), "recording an event");
    if (slot.graph) {
      check(cudaGraphLaunch(slot.graph.get(), stream), "launching a graph");
    } else {
      issue(s, false);
    }
    check(cudaEventRecord(slot.end.get(), stream), "recording an event");
    if (output_bytes_ > 0) {
      check(cudaMemcpyAsync(slot.result.get(), slot.output.get(), output_bytes_,
                            cudaMemcpyDeviceToHost, stream),
            "fetching the output");
    }
    check(cudaEventRecord(slot.done.get(), stream), "recording an event");
    context_.running.push_back(&slot);
  }

  Context& context_;
  bool profile_;
  int64_t input_bytes_;
  int64_t output_bytes_;
  std::vector<Step> steps_;
  Event fork_ = make_event(false), join_ = make_event(false);
  std::list<Slot> own_slots_;  // These two pass to the context once the load has succeeded.
  std::list<PinnedMemory> staging_;
  std::vector<Slot*> slots_;
  std::vector<std::byte*> inputs_;
  int64_t launched_ = 0;
  int64_t finished_ = 0;
};

}  // namespace

std::unique_ptr<Executable> make_executable(Context& context, const Program& program,
                                            bool profile) {
  return std::make_unique<CudaExecutable>(context, program, profile);
}

}  // namespace weft::cuda
