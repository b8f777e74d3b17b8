#include "runtime/engine/engine.h"

#include "runtime/engine/shortage.h"
#include "runtime/ops/sources.h"
#include "runtime/optimizers/update.h"

namespace weft {

std::span<const float> Results::operator[](const std::string& name) const {
  for (const Fetch& fetch : *fetches) {
    if (fetch.name != name) continue;
    return {reinterpret_cast<const float*>(output.data() + fetch.offset),
            static_cast<size_t>(fetch.shape.elements())};
  }
  return {};
}

Engine::Engine(Cluster& cluster, Device& device, Programs programs, bool profile)
    : device_(device), programs_(std::move(programs)) {
  if (const auto shortage = find_shortage(cluster, device, programs_)) refuse("{}", *shortage);
  cluster.together([&] { device.reserve(programs_.state().bytes(), programs_.footprint().arena); });
  for (int p = 0; p < programs_.size(); ++p) {
    executables_.push_back(device.load(programs_[p].program, profile && p == 0));
  }
  run(programs_.size() - 1, 0, nullptr);
}

bool Engine::provides(const Feed& feed) {
  return feed.name == kStepInput || scalar_of_step(feed.name, 1);
}

void Engine::launch(int program, int64_t step, const Feeder& feeder) {
  std::byte* region = executables_[program]->input().data();
  for (const Feed& feed : programs_[program].feeds) {
    std::byte* out = region + feed.offset;
    if (feed.name == kStepInput) {
      write_scalar(static_cast<int32_t>(step), out);
    } else if (const std::optional<double> value = scalar_of_step(feed.name, step)) {
      write_scalar(static_cast<float>(*value), out);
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
