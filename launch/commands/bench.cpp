// weft bench
#include <numeric>

#include "kernels/random.h"
#include "launch/commands/json_line.h"
#include "launch/commands/startup.h"
#include "runtime/report/summary.h"
#include "runtime/train/feeding.h"
#include "runtime/train/stepper.h"

namespace weft {
namespace {

// A few random batches of the boxes that a program reads, made once.
class SyntheticData {
 public:
  SyntheticData(const Job& job, const Compiled& compiled) {
    const Fields fields = job.fields();
    for (const Feed& feed : compiled.feeds) {
      const auto field = std::ranges::find(fields, feed.name, &Field::name);
      const auto limit = static_cast<float>(field == fields.end() ? 0 : field->limit);
      std::vector<std::byte>& bytes = by_offset_[feed.offset];
      bytes.resize(kBatches * volume(feed.box) * size_of(feed.type));
      for (int64_t i = 0; i < kBatches * volume(feed.box); ++i) {
        const float random = kernels::random_uniform(std::hash<std::string>{}(feed.name), i);
        std::byte* out = &bytes[i * size_of(feed.type)];
        if (feed.name == "positions" && feed.type == DType::i32 && feed.shape.rank() == 2) {
          // Each row is one document, for which attention has the most to do.
          write_scalar(static_cast<int32_t>(feed.box[1].begin + i % feed.box[1].size()), out);
        } else if (feed.name == "lengths" && feed.type == DType::i32 && limit > 0) {
          write_scalar(static_cast<int32_t>(limit - 1), out);  // Likewise, no row has padding.
        } else if (feed.type == DType::i32) {
          write_scalar(static_cast<int32_t>(random * limit), out);
        } else {
          write_scalar(random, out);
        }
      }
    }
  }

  void feed(int64_t step, const Feed& feed, std::byte* out) const {
    const std::vector<std::byte>& bytes = by_offset_.at(feed.offset);
    const size_t size = bytes.size() / kBatches;
    std::copy_n(&bytes[step % kBatches * size], size, out);
  }

 private:
  static constexpr int64_t kBatches = 4;
  std::map<int64_t, std::vector<std::byte>> by_offset_;
};

int run_bench(Cluster& cluster, const Invocation& invocation) {
  constexpr int64_t kWarmUp = 3;
  const bool json = invocation.has("--json");
  std::FILE* log = json ? stderr : stdout;
  Options options = invocation.options;
  options.values.emplace("steps", "30");
  Job job = agree_on_job(cluster, [&] { return Job::for_training(*invocation.catalog, options); });
  const Settings& settings = job.settings();
  if (settings.steps == 0) refuse("--steps is 0, so there is nothing to time");
  const std::unique_ptr<Device> device = open_and_show(cluster, settings, log);
  Engine engine(cluster, *device, compile_for_training(cluster, *device, job, log),
                settings.profile);

  const SyntheticData data(job, engine.programs()[kTrainingProgram]);
  const auto take_steps = [&](Stepper& stepper, int64_t first, int64_t last) {
    for (int64_t step = first; step <= last; ++step) {
      // Random labels would make a real learning rate diverge.
      stepper.launch(step, settings.schedule.rate / 10, {}, [&](const Feed& feed, std::byte* out) {
        if (!feed_counts(settings.batch, feed, out)) data.feed(step, feed, out);
      });
      while (stepper.finish(step == last)) {
      }
    }
  };
  Stepper warming(cluster, engine, job);
  take_steps(warming, 1, kWarmUp - 1);
  Stepper stepper(cluster, engine, job);  // It leaves its own first step out.
  take_steps(stepper, kWarmUp, kWarmUp + *settings.steps);

  const Performance performance = stepper.performance();
  const std::vector<int64_t> rss = peak_rss_bytes(cluster);
  if (cluster.rank() != 0) return 0;
  if (stepper.profile()) fmt::print(log, "{}", stepper.profile()->table());
  const std::string items = job.items().name;
  fmt::print(log, "{}", describe(performance, items, cluster));
  if (!json) {
    fmt::print("step_ms_median {:.3f}\n", 1e3 * performance.step_seconds_median);
    return 0;
  }
  const Rules& rules = engine.programs().target().rules;
  print_json(
      {{"model", job.model().name},
       {"device", name_of(device->backend())},
       {"mesh", to_string(rules.mesh())},
       {"layout", to_string(rules)},
       {"batch", settings.batch},
       {"parameters", engine.programs().state().parameters()},
       {"step_ms_median", 1e3 * performance.step_seconds_median},
       {"step_ms_min", 1e3 * performance.step_seconds_min},
       {items + "_per_second", performance.items_per_second},
       {"flops_per_second", performance.flops_per_second},
       {"share_of_peak", performance.share_of_peak > 0 ? Json(performance.share_of_peak) : Json()},
       {"bottleneck", performance.bottleneck},
       {"memory_bytes",
        device->allocated_bytes() + engine.programs().footprint(cluster.local_size()).connections},
       {"peak_rss_mb", std::accumulate(rss.begin(), rss.end(), int64_t{0}) >> 20},
       {"startup_s", warming.startup_seconds()}});
  return 0;
}

}  // namespace

Command bench_command() {
  return {.name = "bench",
          .summary = "Times training steps on synthetic data",
          .examples = {"bench --model lenet",
                       "bench --model mlp --mesh all:2 --layout hidden1:all --json",
                       "bench --model gpt-mini --profile"},
          .takes = OptionKind::step,
          .arguments = {{"--json", "", "Print one JSON object"}},
          .on_mesh = true,
          .run = run_bench};
}

}  // namespace weft
