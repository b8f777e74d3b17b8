#include "runtime/report/timing.h"

#include <algorithm>
#include <cstring>

#include "layouts/messages.h"
#include "runtime/compile/launches.h"

namespace weft {
namespace {

double median(std::vector<double> values) {
  if (values.empty()) return 0;
  std::sort(values.begin(), values.end());
  return (values[values.size() / 2] + values[(values.size() - 1) / 2]) / 2;
}

int largest(const std::vector<RankTime>& ranks, double RankTime::*part) {
  return static_cast<int>(std::ranges::max_element(ranks, {}, part) - ranks.begin());
}

const std::string& host_of(int rank, const std::vector<Node>& nodes) {
  return std::ranges::find_if(nodes, [&](const Node& node) { return rank <= node.ranks.back(); })
      ->host;
}

}  // namespace

void StepTimes::add(double step, double input, double control, const RunResult& run) {
  constexpr size_t kMostKept = 4096;
  if (steps_ == 1) {  // The first step warms caches and connects ranks, so it counts only alone.
    sample_.clear();
    sum_ = {};
  }
  if (steps_++ % spacing_ == 0) sample_.push_back(step);
  if (sample_.size() == kMostKept) {
    for (size_t i = 0; i < kMostKept / 2; ++i) sample_[i] = sample_[2 * i];
    sample_.resize(kMostKept / 2);
    spacing_ *= 2;
  }
  // The host's waits cost nothing while the device is still busy with an earlier step.
  const double idle = std::max(step - run.seconds, 0.0);
  const double starved = std::min(input, idle);
  sum_.compute += run.seconds - run.communication_seconds;
  sum_.communication += run.communication_seconds + std::min(control, idle - starved);
  sum_.input += starved;
}

Performance StepTimes::summarize(Cluster& cluster, const Device& device, const Program& program,
                                 DType type, int64_t items_per_step) const {
  const auto counted = static_cast<double>(std::max<int64_t>(steps_ - 1, 1));
  RankTime mine{sum_.compute / counted, sum_.communication / counted, sum_.input / counted,
                flops_of(program), device.peak_flops(type, program.tf32)};
  if (device.backend() == kernels::Backend::cpu) {
    mine.queued = (seconds_queued() - queued_before_) / age_.seconds();
  }
  Performance performance;
  double flops = 0;
  double peak = 0;
  for (const std::string& bytes :
       cluster.all_gather({reinterpret_cast<const char*>(&mine), sizeof mine})) {
    RankTime& time = performance.ranks.emplace_back();
    std::memcpy(&time, bytes.data(), sizeof time);
    flops += time.flops;
    peak += time.peak_flops;
  }
  if (sample_.empty()) return performance;
  const double step = performance.step_seconds_median = median(sample_);
  performance.step_seconds_min = std::ranges::min(sample_);
  performance.items_per_second = static_cast<double>(items_per_step) / step;
  performance.flops_per_second = flops / step;
  performance.share_of_peak = peak > 0 ? flops / step / peak : 0;
  performance.bottleneck = name_bottleneck(performance.ranks, cluster.nodes());
  return performance;
}

std::string name_bottleneck(const std::vector<RankTime>& ranks, const std::vector<Node>& nodes) {
  const double step = std::ranges::max(ranks, {}, &RankTime::total).total();
  const auto percent = [&](double seconds) { return fmt::format("{:.0f}%", 100 * seconds / step); };
  const int slowest = largest(ranks, &RankTime::compute);
  const int hungriest = largest(ranks, &RankTime::input);
  std::vector<double> others;
  std::vector<double> their_flops;
  for (int rank = 0; rank < static_cast<int>(ranks.size()); ++rank) {
    if (rank == slowest) continue;
    others.push_back(ranks[rank].compute);
    their_flops.push_back(ranks[rank].flops);
  }
  const RankTime& worst = ranks[slowest];
  // Waiting for a late rank also shows as communication, so the links cost what every rank pays.
  const double links = std::ranges::min(ranks, {}, &RankTime::communication).communication;
  const double lag = others.empty() ? 0 : worst.compute - median(others);
  const double input = ranks[hungriest].input;
  const double greatest = std::max({links, lag, input});

  if (greatest >= 0.2 * step && greatest == input) {
    return fmt::format(
        "The loader is slow: {} waits for input {} of the time, so put the data on a faster disk, "
        "store it already decoded, or grant the job more CPUs.",
        host_of(hungriest, nodes), percent(input));
  }
  if (greatest >= 0.2 * step && greatest == lag) {
    return fmt::format(
        "Rank {} lags: on {} it computes for {:.3g} ms a step and the others for {:.3g}, so {}.",
        slowest, host_of(slowest, nodes), 1e3 * worst.compute, 1e3 * median(others),
        worst.flops > 1.2 * median(their_flops)
            ? "choose sizes or a layout that divide the work evenly"
            : "check that nothing else uses or throttles its device");
  }
  // Ranks that take turns on a core also wait for each other, however good the links are.
  const double queued = step * std::ranges::min(ranks, {}, &RankTime::queued).queued;
  const int crowded = largest(ranks, &RankTime::queued);
  if (const double own = step * ranks[crowded].queued;
      own >= std::max({0.2 * step, 0.5 * links, 4 * queued})) {
    return fmt::format(
        "Rank {} lags: on {} it waits for a CPU {} of the time, so check what else uses its core.",
        crowded, host_of(crowded, nodes), percent(own));
  }
  if (queued >= std::max(0.2 * step, 0.75 * links)) {
    return fmt::format(
        "There are too few CPUs: every rank waits for one {} of the time or more, so use fewer "
        "ranks or --threads, or stop other work on the host.",
        percent(queued));
  }
  if (greatest >= 0.2 * step) {
    return nodes.size() > 1
               ? fmt::format(
                     "The network is slow: every rank communicates for {} of the time or more, so "
                     "raise --batch, try --layout auto, or check the links with weft doctor.",
                     percent(links))
               : fmt::format(
                     "The batch is too small for this layout: every rank communicates for {} of "
                     "the time or more, so raise --batch or try --layout auto.",
                     percent(links));
  }
  const double share = worst.peak_flops > 0 ? worst.flops / step / worst.peak_flops : 1;
  if (share < 0.15 && step < 0.02) {
    return fmt::format(
        "The batch is too small: a step of {:.3g} ms uses {:.0f}% of the device's peak, "
        "so raise --batch.",
        1e3 * step, 100 * share);
  }
  return fmt::format(
      "Compute is the limit, at {} of the time, so only more devices or a lower "
      "--precision on GPUs will make it faster.",
      percent(worst.compute));
}

std::string describe(const Performance& performance, const std::string& items,
                     const Cluster& cluster) {
  if (performance.step_seconds_median == 0) return "";
  std::string text =
      fmt::format("{:.2f} ms a step, {} {}/s, {} GFLOP/s", 1e3 * performance.step_seconds_median,
                  format_count(static_cast<int64_t>(performance.items_per_second)), items,
                  format_count(static_cast<int64_t>(performance.flops_per_second / 1e9)));
  if (performance.share_of_peak > 0)
    text += fmt::format(", {:.0f}% of peak", 100 * performance.share_of_peak);
  constexpr int kMostListed = 32;
  for (int rank = 0; rank < std::min(cluster.size(), kMostListed); ++rank) {
    const RankTime& time = performance.ranks[rank];
    text += fmt::format(
        "\n  {}: compute {:.2f} ms, communication {:.2f} ms, waiting for input {:.2f} ms",
        cluster.name_of(rank), 1e3 * time.compute, 1e3 * time.communication, 1e3 * time.input);
  }
  if (cluster.size() > kMostListed) text += "\n  (summary.json has the other ranks)";
  return text + "\n" + performance.bottleneck + "\n";
}

}  // namespace weft
