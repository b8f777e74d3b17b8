#include "runtime/plan/search.h"

#include <algorithm>
#include <cmath>

#include "runtime/job/graphs.h"
#include "runtime/plan/candidates.h"

namespace weft {
namespace {

constexpr size_t kChoicesListed = 4;
constexpr int64_t kMostMicroBatches = 64;
// Micro-batches are unrolled, so this bounds their number times the depth, and with it the time
// that compiling takes.
constexpr int64_t kMostLayerPasses = 400;
constexpr int kMostModelParts = 64;
// A model with more of these is compiled with just a few, and its costs are extrapolated.
constexpr const char* kDepthKey = "layers";

struct Cost {
  double seconds = 0;
  double state = 0;
  double arena = 0;

  double memory() const { return state + arena; }
};

// A mesh, and which of its axes split the batch and which the model.
struct Roles {
  std::string mesh;
  Names data;
  Names model;
  int data_parts = 1;
  int model_parts = 1;
};

Roles roles_of(const Mesh& mesh, int first_model_axis) {
  Roles roles{to_string(mesh)};
  for (int axis = 0; axis < mesh.axes().rank(); ++axis) {
    if (mesh.parts(axis) == 1) continue;
    (axis < first_model_axis ? roles.data : roles.model).push_back(mesh.axes()[axis].name);
    (axis < first_model_axis ? roles.data_parts : roles.model_parts) *= mesh.parts(axis);
  }
  return roles;
}

// The model's axes are the last, which lie inside a node.
std::vector<Roles> all_roles(const std::optional<Mesh>& given, int devices) {
  std::vector<Roles> all;
  for (int first = given ? given->axes().rank() : -1; first >= 0; --first) {
    Roles roles = roles_of(*given, first);
    if (all.empty() || roles.model != all.back().model) all.push_back(std::move(roles));
  }
  for (int parts = 1; !given && parts <= std::min(devices, kMostModelParts); ++parts) {
    if (devices % parts != 0) continue;
    Shape axes;
    if (parts < devices || devices == 1) axes.push_back({"data", devices / parts});
    if (parts > 1) axes.push_back({"model", parts});
    all.push_back(roles_of(Mesh(axes), axes.has("data") ? 1 : 0));
  }
  return all;
}

class Search {
 public:
  Search(const Job& job, const Hardware& hardware)
      : job_(job),
        hardware_(hardware),
        depth_(job.options().sizes.contains(kDepthKey) ? job.sizes().count(kDepthKey) : 0) {}

  std::vector<Choice> run() {
    std::vector<Option> options = list_options();
    // Saving memory only costs time, so an option's time without that is a bound on it.
    std::stable_sort(options.begin(), options.end(), [](const Option& a, const Option& b) {
      return rank_of(a.choice) < rank_of(b.choice);
    });
    std::vector<Choice> fitting;
    int squeezed = 0;
    for (const Option& option : options) {
      constexpr int kMostSqueezed = 16;
      if (fitting.size() >= kChoicesListed &&
          (rank_of(option.choice) >= rank_of(fitting[kChoicesListed - 1]) ||
           squeezed >= kMostSqueezed))
        break;
      note_if_too_large(option.cost.memory());
      if (option.cost.state >= limit()) continue;
      squeezed += option.cost.memory() > limit() ? 1 : 0;
      if (const std::optional<Choice> choice = make_fit(option)) {
        fitting.insert(std::ranges::upper_bound(fitting, rank_of(*choice), {}, rank_of), *choice);
      }
    }
    fitting = confirmed(fitting);
    if (fitting.empty()) refuse_all();
    return fitting;
  }

 private:
  struct Option {
    Choice choice;
    int data_parts = 1;
    Cost cost;
  };

  double limit() const { return hardware_.device.memory_bytes; }
  // An estimate that fits does not count, since its real program may not.
  void note_if_too_large(double memory) {
    if (memory > limit()) least_memory_ = std::min(least_memory_, memory);
  }

  [[noreturn]] void refuse_all() const {
    Names remedies = {"more devices"};
    if (job_.settings().batch > 1) remedies.emplace_back("a smaller --batch");
    if (job_.settings().precision != Precision::bf16) remedies.emplace_back("--precision bf16");
    if (job_.options().get("optimizer") != "adafactor")
      remedies.emplace_back("--optimizer adafactor");
    refuse("no layout fits in the {} of each of {} devices; the smallest found needs {}. Use {}",
           format_bytes(static_cast<int64_t>(limit())), hardware_.devices(),
           format_bytes(static_cast<int64_t>(least_memory_)), join(remedies, ", or "));
  }

  // Each further rule must gain a little, since the forecast is not exact and simpler is safer.
  static double rank_of(const Choice& choice) {
    return choice.seconds * (1 + 0.002 * std::ranges::count(choice.layout, ':'));
  }

  Job variant(const Choice& choice, int64_t depth) const {
    Job job = job_;
    choice.apply_to(job);
    if (depth > 0) job.set_size(kDepthKey, static_cast<double>(depth));
    return job;
  }

  Cost compile_cost(const Job& job) const {
    Programs programs(job.target(hardware_.devices(), 0, hardware_.backend));
    programs.add(*training_graph(job, programs.target()));
    const Footprint footprint = programs.footprint(hardware_.devices_per_node);
    return {forecast(programs[0].program, hardware_).seconds,
            static_cast<double>(footprint.total() - footprint.arena),
            static_cast<double>(footprint.arena)};
  }

  // With only the first `parts` of the micro-batches.
  Cost cost_of_parts(const Choice& choice, int64_t parts) const {
    const auto at_depth = [&](int64_t depth) {
      Job job = variant(choice, depth);
      job.set("batch",
              std::to_string(ceil_div(job_.settings().batch * parts, choice.micro_batches)));
      job.set("micro-batches", std::to_string(parts));
      return compile_cost(job);
    };
    if (depth_ <= 4) return at_depth(depth_);
    const Cost two = at_depth(2);
    const Cost three = at_depth(3);
    const auto extend = [&](double Cost::*part) {
      return three.*part + std::max(three.*part - two.*part, 0.0) * (depth_ - 3);
    };
    return {extend(&Cost::seconds), extend(&Cost::state), extend(&Cost::arena)};
  }

  Cost cost_of(const Choice& choice) const {
    if (choice.micro_batches <= 2) return cost_of_parts(choice, choice.micro_batches);
    Cost cost = cost_of_parts(choice, 2);
    cost.seconds += std::max(cost.seconds - cost_of_parts(choice, 1).seconds, cost.seconds / 8) *
                    (choice.micro_batches - 2);
    return cost;
  }

  Option option_of(const Roles& roles, const std::string& layout) const {
    Option option{{roles.mesh, layout, job_.settings().micro_batches, job_.settings().recompute},
                  roles.data_parts};
    option.cost = cost_of(option.choice);
    option.choice.seconds = option.cost.seconds;
    option.choice.memory_bytes = option.cost.memory();
    return option;
  }

  // The sets of dimensions that do best on one typical mesh, in time or in memory.
  std::vector<Names> best_splits(const Candidates& candidates,
                                 const std::vector<Roles>& all) const {
    const Roles* typical = nullptr;
    for (const Roles& roles : all) {
      if (!roles.model.empty() &&
          (typical == nullptr || roles.model_parts <= std::min(4, hardware_.devices_per_node)))
        typical = &roles;
    }
    if (typical == nullptr) return {};
    std::vector<std::pair<Option, Names>> tried;
    for (const Names& dims : candidates.model_splits()) {
      Option option =
          option_of(*typical, candidates.layouts(typical->data, typical->model, dims)[0]);
      // Such as the rows and the columns of a square image.
      const auto is_twin = [&](const auto& entry) {
        return entry.first.cost.seconds == option.cost.seconds;
      };
      if (std::ranges::none_of(tried, is_twin)) tried.emplace_back(std::move(option), dims);
    }
    std::ranges::stable_sort(tried, {},
                             [](const auto& entry) { return rank_of(entry.first.choice); });
    const auto smallest = std::ranges::min_element(tried, {}, [](const auto& entry) {
      return entry.first.cost.state * entry.first.cost.seconds;
    });
    std::vector<Names> best;
    for (auto entry = tried.begin(); entry != tried.end(); ++entry) {
      if (entry - tried.begin() < 2 || entry == smallest) best.push_back(entry->second);
    }
    return best;
  }

  std::vector<Option> list_options() const {
    const Job small = variant({"all:1", "none"}, std::min<int64_t>(depth_, 2));
    const Candidates candidates(*model_graph(small));
    const std::vector<Roles> all = all_roles(job_.settings().mesh, hardware_.devices());
    const std::vector<Names> splits = best_splits(candidates, all);
    std::vector<Option> options;
    for (const Roles& roles : all) {
      for (const Names& dims : roles.model.empty() ? std::vector<Names>(1) : splits) {
        if (!candidates.divides(dims, roles.model_parts)) continue;
        for (const std::string& layout : candidates.layouts(roles.data, roles.model, dims))
          options.push_back(option_of(roles, layout));
      }
    }
    return options;
  }

  // The faster of the fewest micro-batches that fit, without recomputation and with it.
  std::optional<Choice> make_fit(const Option& option) {
    if (option.cost.memory() <= limit()) return option.choice;
    const int64_t most = std::min({kMostMicroBatches, job_.settings().batch / option.data_parts,
                                   kMostLayerPasses / std::max<int64_t>(depth_, 1)});
    std::optional<Choice> best;
    for (const bool recompute : {false, true}) {
      if (recompute < option.choice.recompute) continue;
      Choice choice = option.choice;
      choice.recompute = recompute;
      for (Cost cost = recompute == option.choice.recompute ? option.cost : cost_of(choice);;
           cost = cost_of(choice)) {
        note_if_too_large(cost.memory());
        choice.seconds = cost.seconds;
        choice.memory_bytes = cost.memory();
        if (best && best->seconds <= choice.seconds) break;
        if (cost.memory() <= limit()) best = choice;
        if (cost.memory() <= limit() || choice.micro_batches >= most) break;
        const double factor = std::exp2(std::ceil(std::log2(cost.arena / (limit() - cost.state))));
        choice.micro_batches = static_cast<int64_t>(
            std::min<double>(most, choice.micro_batches * std::max(factor, 2.0)));
      }
    }
    return best;
  }

  // The first few that really fit, with the figures of their real programs in place of estimates.
  std::vector<Choice> confirmed(const std::vector<Choice>& estimated) {
    std::vector<Choice> choices;
    int64_t layers_compiled = 0;
    for (Choice choice : estimated) {
      layers_compiled += depth_ * choice.micro_batches;
      if (choices.size() == kChoicesListed ||
          (choices.size() > 1 && layers_compiled > kMostLayerPasses))
        break;
      const Job job = variant(choice, depth_);
      const Programs programs =
          training_programs(job, job.target(hardware_.devices(), 0, hardware_.backend));
      choice.seconds = forecast(programs[kTrainingProgram].program, hardware_).seconds;
      choice.memory_bytes =
          static_cast<double>(programs.footprint(hardware_.devices_per_node).total());
      note_if_too_large(choice.memory_bytes);
      if (choice.memory_bytes <= limit()) choices.push_back(choice);
    }
    std::ranges::stable_sort(choices, {}, rank_of);
    return choices;
  }

  const Job& job_;
  const Hardware& hardware_;
  int64_t depth_;
  double least_memory_ = INFINITY;
};

}  // namespace

void Choice::apply_to(Job& job) const {
  job.set("mesh", mesh);
  job.set("layout", layout);
  job.set("micro-batches", std::to_string(micro_batches));
  job.set("recompute", recompute ? "true" : "false");
}

std::string to_string(const Choice& choice) {
  return fmt::format(
      "--mesh {} --layout {}{}{}", choice.mesh, choice.layout,
      choice.micro_batches > 1 ? fmt::format(" --micro-batches {}", choice.micro_batches) : "",
      choice.recompute ? " --recompute" : "");
}

std::vector<Choice> search_layouts(const Job& job, const Hardware& hardware) {
  return Search(job, hardware).run();
}

std::string describe(const std::vector<Choice>& choices) {
  std::string text;
  for (const Choice& choice : choices) {
    text +=
        fmt::format("{:<10} {}\n{:10} predicted: {:.4g} ms a step, {} on each device\n",
                    text.empty() ? "chosen:" : "runner-up:", to_string(choice), "",
                    1e3 * choice.seconds, format_bytes(static_cast<int64_t>(choice.memory_bytes)));
  }
  return text;
}

}  // namespace weft
