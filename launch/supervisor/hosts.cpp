#include "launch/supervisor/hosts.h"

#include <algorithm>
#include <sstream>

#include "layouts/messages.h"
#include "runtime/files/text_stream.h"
#include "runtime/settings/options.h"

namespace weft {
namespace {

constexpr size_t kMostHosts = 4096;
constexpr int64_t kMostHostfileBytes = 1'000'000;

// A name goes on to ssh's command line, and from there perhaps to a shell.
void check_host_name(const std::string& name) {
  const auto is_plain = [](unsigned char c) {
    return (c < 128 && std::isalnum(c) != 0) || c == '.' || c == '-' || c == '_' || c == '@';
  };
  if (name.empty() || name.size() > 255 || name[0] == '-' || !std::ranges::all_of(name, is_plain))
    refuse("'{}' is not the name of a host. Write each out, as in a:8,b:8", printable(name));
}

void add_host(const std::string& entry, std::vector<Host>& hosts) {
  std::istringstream words(entry);
  std::string first;
  if (!(words >> first)) return;
  const size_t colon = first.find(':');
  Host host{first.substr(0, colon)};
  check_host_name(host.name);
  const auto take_slots = [&](const std::string& text) {
    if (host.slots > 0) refuse("{} is given its slots twice", host.name);
    host.slots =
        static_cast<int>(parse_count(text, "the slots of " + host.name, 1, kMostRanksOnAHost));
  };
  if (colon != std::string::npos) take_slots(first.substr(colon + 1));

  std::string rest;
  std::getline(words, rest);
  std::ranges::replace(rest, '=', ' ');
  std::istringstream pairs(rest);
  for (std::string key, value; pairs >> key; value.clear()) {
    pairs >> value;
    if (key == "slots") {
      take_slots(value);
    } else if (key != "max_slots" && key != "max-slots") {
      refuse("'{}' follows {}, where only slots=N may", printable(key), host.name);
    }
  }

  const auto earlier = std::ranges::find(hosts, host.name, &Host::name);
  if (earlier == hosts.end()) {
    if (hosts.size() == kMostHosts) refuse("there are more than {} hosts", kMostHosts);
    return hosts.push_back(host);
  }
  earlier->slots = std::max(earlier->slots, 1) + std::max(host.slots, 1);
  if (earlier->slots > kMostRanksOnAHost)
    refuse("{} has more than {} slots", host.name, kMostRanksOnAHost);
}

}  // namespace

std::vector<Host> parse_hosts(const std::string& text) {
  std::vector<Host> hosts;
  std::istringstream entries(text);
  try {
    for (std::string entry; std::getline(entries, entry, ',');) add_host(entry, hosts);
  } catch (const InputError& error) {
    refuse("--hosts: {}", error.what());
  }
  if (hosts.empty()) refuse("--hosts names no host. Give it like a:8,b:8");
  return hosts;
}

std::vector<Host> read_hostfile(const std::filesystem::path& path) {
  std::vector<Host> hosts;
  std::istringstream lines(with_plain_line_ends(read_text_file(path, kMostHostfileBytes)));
  int number = 1;
  try {
    for (std::string line; std::getline(lines, line); ++number)
      add_host(line.substr(0, line.find('#')), hosts);
  } catch (const InputError& error) {
    refuse("{}, line {}: {}", path.string(), number, error.what());
  }
  if (hosts.empty()) refuse("{} names no host", path.string());
  return hosts;
}

int slots_of(const std::vector<Host>& hosts) {
  int slots = 0;
  for (const Host& host : hosts) slots += host.slots;
  return slots;
}

std::vector<Host> first_slots(std::vector<Host> hosts, int ranks) {
  for (Host& host : hosts) {
    host.slots = std::min(host.slots, ranks);
    ranks -= host.slots;
  }
  std::erase_if(hosts, [](const Host& host) { return host.slots == 0; });
  return hosts;
}

std::string to_string(const std::vector<Host>& hosts) {
  Names entries;
  for (const Host& host : hosts) entries.push_back(fmt::format("{}:{}", host.name, host.slots));
  return join(entries, ",");
}

}  // namespace weft
