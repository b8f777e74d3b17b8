#include "runtime/plan/hardware.h"

#include <google/protobuf/text_format.h>

#include <algorithm>
#include <cmath>

#include "layouts/mesh.h"
#include "layouts/messages.h"
#include "runtime/files/files.h"
#include "runtime/files/text_format.h"
#include "runtime/files/text_stream.h"
#include "runtime/plan/hardware.pb.h"
#include "runtime/settings/options.h"

namespace weft {
namespace {

constexpr int kVersion = 1;

// docs/planning.md says where these come from.
std::vector<Hardware> presets() {
  const auto gpu = [](const char* name, DeviceRates rates, double nvlink, double network) {
    return Hardware{name, kernels::Backend::cuda, 1, 8, rates, {nvlink, 15e-6}, {network, 47e-6}};
  };
  const DeviceRates a100 = {83e9,   17e12, 115e12, 225e12, 0.3, 0.47,
                            1.6e12, 40e6,  3.5e12, 8e12,   2e-6};
  const DeviceRates h100 = {83e9,   48e12, 290e12, 535e12, 0.3, 0.32,
                            2.7e12, 50e6,  5.5e12, 20e12,  2e-6};
  DeviceRates h200 = h100;
  h200.memory_bytes = 147e9;
  h200.memory_bandwidth = 3.9e12;
  const DeviceRates core = {16e9, 90e9, 90e9, 70e9, 0.9, 0.5, 12e9, 16e6, 20e9, 15e9, 1e-6, 1.4};
  return {gpu("a100", a100, 235e9, 23e9),
          gpu("h100", h100, 370e9, 47e9),
          gpu("h200", h200, 370e9, 47e9),
          {"cpu", kernels::Backend::cpu, 1, 1, core, {3.5e9, 5e-6}, {0.5e9, 60e-6}}};
}

void check_size(const Hardware& hardware, const std::string& name) {
  if (hardware.nodes < 1 || hardware.devices_per_node < 1 ||
      int64_t{hardware.nodes} * hardware.devices_per_node > Mesh::kMaxRanks) {
    refuse("the cluster {} has {} nodes of {} devices, and must have from 1 to {} devices", name,
           hardware.nodes, hardware.devices_per_node, Mesh::kMaxRanks);
  }
}

Hardware preset(const std::string& text) {
  const size_t colon = text.find(':');
  const std::string name = lower_case(text.substr(0, colon));
  Names known;
  for (Hardware& hardware : presets()) {
    known.push_back(hardware.name);
    if (hardware.name != name) continue;
    if (colon == std::string::npos) return hardware;
    const std::string size = lower_case(text.substr(colon + 1));
    const size_t times = size.find('x');
    const auto count = [&](const std::string& part, const char* what) {
      return static_cast<int>(parse_count(part, fmt::format("the number of {} in '{}'", what, text),
                                          1, Mesh::kMaxRanks));
    };
    hardware.devices_per_node = count(size.substr(times + 1), "devices");
    if (times != std::string::npos) {
      hardware.nodes = count(size.substr(0, times), "nodes");
    } else if (hardware.backend == kernels::Backend::cuda && hardware.devices_per_node % 8 == 0) {
      hardware.nodes = std::exchange(hardware.devices_per_node, 8) / 8;
    }
    check_size(hardware, text);
    return hardware;
  }
  refuse("the cluster '{}' is neither a file nor a preset like h100:2x8. {}", text,
         suggest(name, known));
}

// Calls visit(message, field name, value) for every rate.
template <class Visit>
void for_each_rate(proto::Cluster& file, Hardware& hardware, Visit visit) {
  DeviceRates& d = hardware.device;
  const std::vector<std::pair<const char*, double*>> rates = {
      {"memory_bytes", &d.memory_bytes},
      {"fp32_flops", &d.fp32_flops},
      {"tf32_flops", &d.tf32_flops},
      {"bf16_flops", &d.bf16_flops},
      {"convolution_share", &d.convolution_share},
      {"attention_share", &d.attention_share},
      {"memory_bandwidth", &d.memory_bandwidth},
      {"cache_bytes", &d.cache_bytes},
      {"cache_bandwidth", &d.cache_bandwidth},
      {"term_rate", &d.term_rate},
      {"launch_seconds", &d.launch_seconds},
      {"sparse_gain", &d.sparse_gain}};
  for (const auto& rate : rates) visit(*file.mutable_device(), rate.first, *rate.second);
  visit(*file.mutable_inside_node(), "bandwidth", hardware.inside_node.bandwidth);
  visit(*file.mutable_inside_node(), "latency", hardware.inside_node.latency);
  visit(*file.mutable_between_nodes(), "bandwidth", hardware.between_nodes.bandwidth);
  visit(*file.mutable_between_nodes(), "latency", hardware.between_nodes.latency);
}

}  // namespace

Hardware parse_hardware(std::string_view text, const std::string& name) {
  proto::Cluster file;
  parse_text_format(text, name, file);
  if (file.version() > kVersion) {
    refuse("{} is of version {}, and this weft reads up to {}", name, file.version(), kVersion);
  }
  if (!file.has_preset())
    refuse("{} needs a line like preset: \"h100:2x8\", for what it leaves out", name);
  Hardware hardware = preset(file.preset());
  if (file.has_nodes()) hardware.nodes = file.nodes();
  if (file.has_devices_per_node()) hardware.devices_per_node = file.devices_per_node();
  check_size(hardware, name);
  for_each_rate(file, hardware,
                [&](google::protobuf::Message& message, const std::string& key, double& value) {
                  const auto* field = message.GetDescriptor()->FindFieldByName(key);
                  if (!message.GetReflection()->HasField(message, field)) return;
                  value = message.GetReflection()->GetDouble(message, field);
                  const bool may_be_zero =
                      key == "latency" || key == "launch_seconds" || key == "cache_bytes";
                  if (!(value >= (may_be_zero ? 0 : 1e-3) && value < 1e18)) {
                    refuse("{} has {}: {}, which must be a positive number", name, key, value);
                  }
                });
  return hardware;
}

Hardware find_hardware(const std::string& name_or_path) {
  std::error_code ignored;
  if (!std::filesystem::is_regular_file(name_or_path, ignored)) return preset(name_or_path);
  return parse_hardware(read_text_file(name_or_path, kMaxTextFormatBytes), name_or_path);
}

std::string to_text(const Hardware& hardware) {
  proto::Cluster file;
  file.set_version(kVersion);
  file.set_preset(hardware.name);
  file.set_nodes(hardware.nodes);
  file.set_devices_per_node(hardware.devices_per_node);
  Hardware values = hardware;
  for_each_rate(
      file, values, [](google::protobuf::Message& message, const std::string& key, double value) {
        message.GetReflection()->SetDouble(&message, message.GetDescriptor()->FindFieldByName(key),
                                           std::stod(fmt::format("{:.3g}", value)));
      });
  std::string text;
  if (!google::protobuf::TextFormat::PrintToString(file, &text))
    fail("cannot write the cluster as text");
  return text;
}

Hardware hardware_like(Cluster& cluster, const Device& device) {
  const std::string description = lower_case(cluster.broadcast(device.description()));
  const bool cpu = device.backend() == kernels::Backend::cpu;
  Hardware hardware = preset(cpu ? "cpu" : "a100");
  for (const Hardware& known : presets()) {
    if (!cpu && known.backend == device.backend() &&
        description.find(known.name) != std::string::npos)
      hardware = known;
  }
  hardware.nodes = static_cast<int>(cluster.nodes().size());
  hardware.devices_per_node = static_cast<int>(cluster.nodes()[0].ranks.size());
  if (hardware.devices() != cluster.size()) {  // Uneven nodes: count every link as a slow one.
    hardware.nodes = cluster.size();
    hardware.devices_per_node = 1;
  }
  double least = INFINITY;
  for (const std::string& free :
       cluster.all_gather(std::to_string(device.free_bytes() / (cpu ? cluster.local_size() : 1)))) {
    least = std::min(least, std::stod(free));
  }
  // Rounded down to five bits, so that other programs' comings and goings seldom change it.
  const double unit = std::exp2(std::floor(std::log2(std::max(least, 1.0))) - 4);
  hardware.device.memory_bytes = std::floor(least / unit) * unit;
  return hardware;
}

}  // namespace weft
