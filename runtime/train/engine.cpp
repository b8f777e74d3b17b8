#include "runtime/train/engine.h"

#include <cstring>

#include "runtime/ops/sources.h"
#include "runtime/train/update.h"

namespace weft {

void for_each_run(kernels::View view, const std::function<void(int64_t, int64_t)>& visit) {
  if (view.elements() == 0) return;
  kernels::collapse({&view});
  const bool runs = view.rank() > 0 && view.strides.back() == 1;
  const int64_t run = runs ? view.extents.back() : 1;
  for (int64_t i = 0, count = view.elements() / run; i < count; ++i) {
    int64_t offset = view.offset;
    int64_t rest = i;
    for (int d = view.rank() - (runs ? 2 : 1); d >= 0; rest /= view.extents[d--]) {
      offset += rest % view.extents[d] * view.strides[d];
    }
    visit(offset, run);
  }
}

void copy_box(const void* tensor, const Box& held, const Box& box, std::byte* out) {
  constexpr int64_t kElement = 4;
  const kernels::View whole = kernels::dense_view(0, DType::f32, extents_of(held));
  for_each_run(narrow(whole, held, box), [&](int64_t offset, int64_t count) {
    std::memcpy(out, static_cast<const std::byte*>(tensor) + offset * kElement, count * kElement);
    out += count * kElement;
  });
}

std::span<const float> Results::operator[](const std::string& name) const {
  for (const Fetch& fetch : *fetches) {
    if (fetch.name != name) continue;
    return {reinterpret_cast<const float*>(output.data() + fetch.offset),
            static_cast<size_t>(fetch.shape.elements())};
  }
  return {};
}

std::optional<std::string> find_shortage(Cluster& cluster, const Device& device,
                                         const Programs& programs) {
  const Footprint footprint = programs.footprint(cluster.local_size());
  const std::vector<std::string> needs = cluster.all_gather(std::to_string(footprint.total()));
  const Node& node = cluster.nodes()[cluster.node()];
  const bool shares = device.backend() == kernels::Backend::cpu && node.ranks.size() > 1;
  int64_t needed = 0;
  for (int rank : shares ? node.ranks : std::vector{cluster.rank()})
    needed += std::stoll(needs[rank]);
  std::string shortage;
  if (const int64_t free = device.free_bytes(); needed > free) {
    shortage =
        fmt::format("not enough memory: {} {}, and {} is free. {} has {}",
                    shares ? fmt::format("the {} ranks on {} need", node.ranks.size(), node.host)
                           : cluster.name_of(cluster.rank()) + " needs",
                    format_bytes(needed), format_bytes(free), shares ? "The first" : "It",
                    to_string(footprint));
  }
  for (std::string& found : cluster.all_gather(shortage)) {
    if (!found.empty()) return std::move(found);
  }
  return std::nullopt;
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
