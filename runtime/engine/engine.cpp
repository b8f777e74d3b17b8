#include "runtime/engine/engine.h"

#include <algorithm>

#include "runtime/compile/verify.h"
#include "runtime/engine/shortage.h"
#include "runtime/ops/probes.h"
#include "runtime/ops/sources.h"

namespace weft {

std::span<const float> Results::operator[](const std::string& name) const {
  const auto found = std::ranges::find(*fetches, name, &Fetch::name);
  return found == fetches->end() ? std::span<const float>() : of(*found);
}

std::span<const float> Results::of(const Fetch& fetch) const {
  return {reinterpret_cast<const float*>(output.data() + fetch.offset),
          static_cast<size_t>(fetch.shape.elements())};
}

std::vector<std::pair<std::string, double>> Results::scalars(std::string_view prefix) const {
  std::vector<std::pair<std::string, double>> found;
  for (const Fetch& fetch : *fetches) {
    if (!fetch.name.starts_with(prefix)) continue;
    found.emplace_back(fetch.name.substr(prefix.size()), of(fetch)[0]);
  }
  return found;
}

std::optional<std::string> Results::first_not_finite() const {
  for (const auto& [op, found] : scalars(kProbePrefix)) {
    if (found == 0) continue;
    return fmt::format("the first value that is not finite is {}, from {}",
                       found == kFoundInfinity ? "an infinity" : "a NaN", op);
  }
  return std::nullopt;
}

Engine::Engine(Cluster& cluster, Device& device, Programs programs, bool profile)
    : device_(device), programs_(std::move(programs)) {
  if (const auto shortage = find_shortage(cluster, device, programs_)) refuse("{}", *shortage);
  for (int p = 0; p < programs_.size() && is_verifying(); ++p) {
    const Names all = cluster.all_gather(outline_of(programs_[p].program));
    cluster.together([&] {
      if (cluster.rank() == 0) verify_meetings(all);
    });
  }
  cluster.together([&] { device.reserve(programs_.state().bytes(), programs_.footprint().arena); });
  for (int p = 0; p < programs_.size(); ++p) {
    executables_.push_back(device.load(programs_[p].program, profile && p == 0));
  }
  run(programs_.size() - 1, 0, nullptr);
  for (const StateLayout::Entry& entry : programs_.state().entries()) {
    if (!entry.variable.first_values || volume(entry.stored.box) == 0) continue;
    std::vector<float> part(volume(entry.stored.box));
    copy_box(entry.variable.first_values().data(), whole_box(entry.variable.shape),
             entry.stored.box, reinterpret_cast<std::byte*>(part.data()));
    device.write_state(entry.stored.offset, round_in_place(part, entry.stored.type));
  }
}

void Engine::launch(int program, int64_t step, const Feeder& feeder) {
  std::byte* region = executables_[program]->input().data();
  for (const Feed& feed : programs_[program].feeds) {
    std::byte* out = region + feed.offset;
    const auto first_example = static_cast<int32_t>(feed.examples.begin);
    if (feed.name == kStepInput) {
      write_scalar(static_cast<int32_t>(step), out);
      write_scalar(first_example, out + sizeof(int32_t));
    } else if (feed.name == kFirstExampleInput) {
      write_scalar(first_example, out);
    } else if (volume(feed.box) > 0) {
      feeder(feed, out);
    }
  }
  executables_[program]->launch();
}

Results Engine::finish(int program) {
  return {executables_[program]->finish(), &programs_[program].fetches};
}

Results Engine::run(int program, int64_t step, const Feeder& feeder) {
  launch(program, step, feeder);
  return finish(program);
}

}  // namespace weft
