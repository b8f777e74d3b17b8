#include "runtime/device/cpu/cpu_device.h"

#include <algorithm>
#include <array>
#include <chrono>

#include "kernels/cpu/team.h"
#include "layouts/messages.h"
#include "runtime/cluster/resources.h"
#include "runtime/device/cpu/communicator.h"
#include "runtime/device/cpu/pages.h"

namespace weft {
namespace {

namespace cpu = kernels::cpu;

// What a device's executables share.
struct Machine {
  cpu::Processor processor;
  cpu::Team team;
  Communicator communicator;
  Pages state, arena;
  Pages spaces;  // The workers' own memory, as much as any task needs.
  int64_t executable_bytes = 0;
};

// A run is over before the next one's input is written, so the runs in flight take turns at one
// input and one output region, and only their results are kept apart.
class CpuExecutable final : public Executable {
 public:
  CpuExecutable(Machine& machine, const Program& program, bool profile)
      : machine_(machine), input_(program.input_bytes), output_(program.output_bytes) {
    for (const Buffer& buffer : program.buffers) {
      const std::array regions{&machine.state, &machine.arena, &input_, &output_};
      const Pages& region = *regions[static_cast<int>(buffer.region)];
      if (buffer.bytes > 0 && buffer.offset + buffer.bytes > region.size()) {
        fail("A program uses more memory than was reserved for it.");
      }
      buffers_.push_back(region.data() + buffer.offset);
    }
    const cpu::Site site{machine.processor, machine.team.size(), buffers_};
    for (const Instruction& instruction : program.instructions) {
      Step& step = steps_.emplace_back();
      if (const auto* call = std::get_if<kernels::Call>(&instruction.work)) {
        step = prepare(*call, site);
      } else if (const auto* collective = std::get_if<Collective>(&instruction.work)) {
        step = machine.communicator.prepare(*collective, program.groups[collective->group]);
      }
    }
    for (Outcome& outcome : outcomes_) {
      outcome.output.resize(program.output_bytes);
      if (profile) outcome.result.spans.resize(steps_.size());
    }
    machine.executable_bytes += bytes();
  }

  ~CpuExecutable() override { machine_.executable_bytes -= bytes(); }
  CpuExecutable(const CpuExecutable&) = delete;
  CpuExecutable& operator=(const CpuExecutable&) = delete;

  std::span<std::byte> input() override { return input_.bytes(); }

  void launch() override {
    if (launched_ - finished_ == kRunsInFlight) fail("Too many runs were launched at once.");
    Outcome& outcome = outcomes_[launched_ % kRunsInFlight];
    RunResult& result = outcome.result;
    const cpu::FlushDenormals flush;
    const auto now = [start = std::chrono::steady_clock::now()] {
      return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
    };
    result.communication_seconds = 0;
    for (size_t i = 0; i < steps_.size(); ++i) {
      if (auto* prepared = std::get_if<Communicator::Prepared>(&steps_[i])) {
        const double begin = now();
        machine_.communicator.run(*prepared, buffers_);
        result.communication_seconds += now() - begin;
      } else {
        run(std::get<Work>(steps_[i]));
      }
      if (!result.spans.empty()) result.spans[i] = {i == 0 ? 0 : result.spans[i - 1].end, now()};
    }
    std::copy_n(output_.data(), output_.size(), outcome.output.begin());
    result.output = outcome.output;
    result.seconds = now();
    ++launched_;
  }

  RunResult finish() override {
    if (finished_ == launched_) fail("No run was launched that could be finished.");
    return outcomes_[finished_++ % kRunsInFlight].result;
  }

 private:
  struct Work {
    cpu::Tasks tasks;
    int64_t stride = 0;  // Between the workers' spaces. Tasks of one call read each other's.
  };
  // A Wait is no work, since collectives end where they start.
  using Step = std::variant<Work, Communicator::Prepared>;
  struct Outcome {
    std::vector<std::byte> output;
    RunResult result;
  };

  int64_t bytes() const { return kRunsInFlight * (input_.size() + output_.size()); }

  Work prepare(const kernels::Call& call, const cpu::Site& site) {
    // Every call gives a worker the same place, unless it needs more, so that it stays in cache.
    constexpr int64_t kUsualSpace = 1 << 18;
    Work work{cpu::prepare(call, site), kUsualSpace};
    int workers = 1;
    for (const cpu::Task& task : work.tasks) {
      work.stride = std::max(work.stride, (task.space / cpu::kLine + 1) * cpu::kLine);
      workers = std::max(workers, task.workers);
    }
    const int64_t needed = workers * work.stride * size_of(DType::f32);
    if (needed > machine_.spaces.size()) machine_.spaces = Pages(needed);
    return work;
  }

  void run(const Work& work) {
    for (const cpu::Task& task : work.tasks) {
      machine_.team.run(task, reinterpret_cast<float*>(machine_.spaces.data()), work.stride);
    }
  }

  Machine& machine_;
  Pages input_, output_;
  std::vector<std::byte*> buffers_;
  std::vector<Step> steps_;
  std::array<Outcome, kRunsInFlight> outcomes_;
  int64_t launched_ = 0, finished_ = 0;
};

class CpuDevice final : public Device {
 public:
  CpuDevice(Cluster& cluster, int threads)
      : machine_{cpu::this_processor(), cpu::Team(threads), Communicator(cluster)} {}

  kernels::Backend backend() const override { return kernels::Backend::cpu; }
  std::string description() const override {
    const int threads = machine_.team.size();
    return fmt::format("{}, {}, {} thread{}", machine_.processor.name,
                       machine_.processor.loops.name, threads, threads == 1 ? "" : "s");
  }
  std::vector<std::string> versions() const override { return {}; }
  // Neither a core's clock under load nor the number of its vector units can be read off.
  double peak_flops(DType /*type*/, bool /*tf32*/) const override { return 0; }

  int64_t free_bytes() const override { return available_memory(); }
  int64_t allocated_bytes() const override {
    return machine_.state.size() + machine_.arena.size() + machine_.executable_bytes;
  }

  void reserve(int64_t state_bytes, int64_t arena_bytes) override {
    machine_.state = Pages(state_bytes);
    machine_.arena = Pages(arena_bytes);
  }
  void write_state(int64_t offset, std::span<const std::byte> bytes) override {
    std::copy(bytes.begin(), bytes.end(), state_at(offset, std::ssize(bytes)));
  }
  void read_state(int64_t offset, std::span<std::byte> bytes) override {
    std::copy_n(state_at(offset, std::ssize(bytes)), bytes.size(), bytes.begin());
  }

  std::unique_ptr<Executable> load(const Program& program, bool profile) override {
    return std::make_unique<CpuExecutable>(machine_, program, profile);
  }

 private:
  std::byte* state_at(int64_t offset, int64_t bytes) const {
    if (bytes > 0 && (offset < 0 || offset + bytes > machine_.state.size())) {
      fail("Bytes {} to {} lie outside the state, which has {}.", offset, offset + bytes,
           machine_.state.size());
    }
    return machine_.state.data() + offset;
  }

  Machine machine_;
};

}  // namespace

std::unique_ptr<Device> make_cpu_device(Cluster& cluster, int threads) {
  if (threads < 1 || threads > kMaxThreads) {
    refuse("--threads is {}, and must be from 1 to {}.", threads, kMaxThreads);
  }
  return std::make_unique<CpuDevice>(cluster, threads);
}

}  // namespace weft
