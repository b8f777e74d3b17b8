#include "runtime/cluster/liveness.h"

#include <algorithm>
#include <sstream>

#include "layouts/messages.h"

namespace weft {
namespace {

bool waits(const Record& record) {
  return record.last.condition == Condition::alive && !record.last.text.empty();
}

}  // namespace

std::string Heartbeat::encode() const {
  return fmt::format("{} {} {} {} {} {}", static_cast<int>(condition), rank, status, step, moves,
                     text);
}

Heartbeat Heartbeat::decode(const std::string& bytes) {
  std::istringstream fields(bytes);
  Heartbeat beat;
  int condition = 0;
  fields >> condition >> beat.rank >> beat.status >> beat.step >> beat.moves;
  beat.condition = static_cast<Condition>(condition);
  beat.text = bytes.substr(static_cast<size_t>(fields.tellg()) + 1);
  return beat;
}

std::string list_ranks(const std::vector<Record>& records, const std::vector<int>& ranks) {
  constexpr size_t kNamed = 8;
  std::vector<std::string> names;
  for (size_t i = 0; i < std::min(kNamed, ranks.size()); ++i) {
    names.push_back(records[ranks[i]].name);
  }
  return join(names) +
         (ranks.size() > kNamed ? fmt::format(" and {} more", ranks.size() - kNamed) : "");
}

std::string describe_wait(const std::vector<Record>& records, const std::vector<int>& lost,
                          int witness) {
  for (int r = 0; r < static_cast<int>(records.size()) && !waits(records[witness]); ++r) {
    if (waits(records[r]) && std::find(lost.begin(), lost.end(), r) == lost.end()) witness = r;
  }
  const Record& record = records[witness];
  const std::string when =
      record.last.step > 0 ? fmt::format("At step {}", record.last.step) : "Before the first step";
  if (!waits(record)) return when + ", no collective is under way.";
  return fmt::format("{}, {} waits for {}.", when, record.name, record.last.text);
}

Heartbeat summarize_failures(const std::vector<Record>& records) {
  const auto failed = [](const Record& each) { return each.last.condition == Condition::failed; };
  const Record& first = *std::find_if(records.begin(), records.end(), failed);
  const bool alike = std::all_of(records.begin(), records.end(), [&](const Record& each) {
    return failed(each) && each.last.text == first.last.text;
  });
  Heartbeat summary = first.last;
  if (!alike) {
    const std::string when = summary.step > 0 ? fmt::format(", at step {}", summary.step) : "";
    summary.text = fmt::format("{}{}: {}", first.name, when, summary.text);
  }
  return summary;
}

std::optional<std::string> find_stall(const std::vector<Record>& records, double seconds) {
  std::vector<int> busy;
  for (const Record& record : records) {
    // Before the first step a rank may be downloading, which takes as long as it takes.
    if (record.still_seconds < seconds || record.last.step == 0) return std::nullopt;
    if (!waits(record)) busy.push_back(record.last.rank);
  }
  if (busy.size() == records.size()) return std::nullopt;
  const std::string wait = describe_wait(records, {}, 0);
  if (busy.empty()) return fmt::format("all ranks have waited for {:.0f} s. {}", seconds, wait);
  return fmt::format("{} answered, but kept the others waiting for {:.0f} s. {}",
                     list_ranks(records, busy), seconds, wait);
}

}  // namespace weft
