#include "runtime/report/tensorboard.h"

#include <array>
#include <bit>
#include <chrono>

#include "layouts/messages.h"
#include "runtime/cluster/resources.h"
#include "runtime/files/files.h"
#include "runtime/report/event.pb.h"

namespace weft {
namespace {

constexpr std::array<uint32_t, 256> kCrcTable = [] {
  std::array<uint32_t, 256> table{};
  for (uint32_t byte = 0; byte < 256; ++byte) {
    uint32_t crc = byte;
    for (int bit = 0; bit < 8; ++bit) crc = crc >> 1 ^ (crc % 2 == 1 ? 0x82F63B78U : 0);
    table[byte] = crc;
  }
  return table;
}();

tensorboard::Event event_at(int64_t step) {
  tensorboard::Event event;
  event.set_wall_time(
      std::chrono::duration<double>(std::chrono::system_clock::now().time_since_epoch()).count());
  event.set_step(step);
  return event;
}

}  // namespace

uint32_t crc32c(std::string_view bytes) {
  uint32_t crc = ~0U;
  for (const uint8_t byte : bytes) crc = crc >> 8 ^ kCrcTable[(crc ^ byte) & 0xFF];
  return ~crc;
}

EventWriter::EventWriter(const std::filesystem::path& folder, int64_t first_step) {
  std::error_code error;
  std::filesystem::create_directories(folder, error);
  if (error) fail("cannot make {}: {}", folder.string(), error.message());

  // TensorBoard reads files in the order of their names, so this one's must come last.
  tensorboard::Event event = event_at(0);
  constexpr std::string_view kPrefix = "events.out.tfevents.";
  auto seconds = static_cast<int64_t>(event.wall_time());
  for (const auto& entry : list_folder(folder)) {
    const std::string name = entry.path().filename();
    if (name.starts_with(kPrefix))
      seconds = std::max<int64_t>(
          seconds, std::strtoll(name.substr(kPrefix.size(), 12).c_str(), nullptr, 10) + 1);
  }
  file_.emplace(folder / fmt::format("{}{}.{}", kPrefix, seconds, host_name()), 0);

  event.set_file_version("brain.Event:2");
  write_record(event.SerializeAsString());
  event = event_at(first_step);
  event.mutable_session_log()->set_status(1);
  write_record(event.SerializeAsString());
}

void EventWriter::add(const StepRecord& record) {
  tensorboard::Event event = event_at(record.step);
  const auto add_scalar = [&](const std::string& tag, std::optional<double> number) {
    if (!number) return;
    tensorboard::Summary::Value& value = *event.mutable_summary()->add_value();
    value.set_tag(tag);
    value.set_simple_value(static_cast<float>(*number));
  };
  add_scalar("train/loss", record.loss);
  add_scalar("train/lr", record.lr);
  add_scalar("train/step_ms", record.step_ms);
  add_scalar("train/gradient_norm", record.gradient_norm);
  add_scalar("test/loss", record.test_loss);
  for (const auto& [name, value] : record.metrics) add_scalar("train/" + name, value);
  for (const auto& [name, value] : record.test_metrics) add_scalar("test/" + name, value);
  write_record(event.SerializeAsString());
}

void EventWriter::write_record(const std::string& payload) {
  const std::array<uint64_t, 1> length = {payload.size()};
  std::string record;
  for (const std::string_view part : {bytes_of(length), std::string_view(payload)}) {
    record += part;
    record += bytes_of(std::array<uint32_t, 1>{std::rotr(crc32c(part), 15) + 0xA282EAD8U});
  }
  file_->append(record);
}

}  // namespace weft
