#include "tests/emulator/machine.h"

#include <fmt/ranges.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <cstring>
#include <fstream>
#include <sstream>
#include <utility>

namespace weft::emulator {
namespace {

thread_local int selected = 0;
struct sigaction earlier_action;

// Says what the crash means, and lets it happen again under the earlier handler.
void explain_crash(int signal, siginfo_t* info, void* /*context*/) {
  if (machine().is_device(info->si_addr, 1)) {
    constexpr std::string_view kText = "emulator: the host touched device memory\n";
    std::ignore = write(STDERR_FILENO, kText.data(), kText.size());
  }
  sigaction(signal, &earlier_action, nullptr);
}

void write_counters() {
  const std::string path = setting("WEFT_EMULATOR_COUNTERS");
  const Counters& c = machine().counters;
  if (path.empty() || c.devices.empty()) return;
  std::ofstream(path, std::ios::app)
      << fmt::format(R"({{"graph_launches": {}, "launches": {}, "kernels": {}, "collectives": {}, )"
                     R"("allocations": {}, "host_waits": {}, "peak_bytes": {}, "devices": [{}]}})"
                     "\n",
                     c.graph_launches, c.launches, c.kernels, c.collectives, c.allocations,
                     c.host_waits, c.peak_bytes, fmt::join(c.devices, ", "));
}

// Whether a word of CUDA_VISIBLE_DEVICES is the start of this UUID.
bool names(std::string word, const cudaUUID_t& uuid) {
  std::string text = "GPU";
  for (char byte : uuid.bytes) text += fmt::format("{:02x}", static_cast<unsigned char>(byte));
  std::erase(word, '-');
  return word.size() > 3 && text.starts_with(word);
}

}  // namespace

void fault(const std::string& problem) {
  std::fprintf(stderr, "emulator: %s\n", problem.c_str());
  std::abort();
}

std::string setting(const char* name, const std::string& otherwise) {
  const char* value = std::getenv(name);
  return value == nullptr ? otherwise : value;
}

Machine::Machine()
    : random(std::stoull(setting("WEFT_EMULATOR_SEED", "1"))),
      host_(256, '\0'),
      capacity_(std::stoll(setting("WEFT_EMULATOR_MEMORY", "17179869184"))) {
  if (gethostname(host_.data(), host_.size() - 1) != 0) fault("this host has no name");
  const int count = std::stoi(setting("WEFT_EMULATOR_GPUS", "1"));
  std::string all;
  for (int gpu = 0; gpu < count; ++gpu) all += fmt::format("{},", gpu);
  // As with the real driver, the list ends at the first word that names no GPU.
  std::istringstream words(setting("CUDA_VISIBLE_DEVICES", all));
  for (std::string word; std::getline(words, word, ',');) {
    int gpu = 0;
    while (gpu < count && word != std::to_string(gpu) && !names(word, uuid(gpu))) ++gpu;
    if (gpu == count || std::find(visible_.begin(), visible_.end(), gpu) != visible_.end()) break;
    visible_.push_back(gpu);
  }

  struct sigaction action {};
  action.sa_sigaction = explain_crash;
  action.sa_flags = SA_SIGINFO;
  if (sigaction(SIGSEGV, &action, &earlier_action) != 0 || std::atexit(write_counters) != 0) {
    fault("cannot set up its handlers");
  }
}

cudaUUID_t Machine::uuid(int gpu) const {
  std::mt19937_64 bits(std::hash<std::string>()(host_ + std::to_string(gpu)));
  cudaUUID_t uuid{};
  for (char& byte : uuid.bytes) byte = static_cast<char>(bits());
  return uuid;
}

int Machine::touch() {
  if (visible_.empty()) fault("a call needs a GPU, and there is none");
  counters.devices.insert(visible_[selected]);
  return visible_[selected];
}

void Machine::select(int ordinal) {
  selected = ordinal;
  touch();
}

bool Machine::charge(int64_t bytes) {
  if (bytes > capacity_ - used_) return false;
  used_ += bytes;
  counters.peak_bytes = std::max(counters.peak_bytes, used_);
  return true;
}

// The block ends at a guard page, as nearly as its alignment allows.
void* Machine::allocate(size_t bytes) {
  if (static_cast<int64_t>(bytes) > capacity_ - used_) return nullptr;
  const auto page = static_cast<size_t>(getpagesize());
  const size_t mapped = (bytes + page - 1) / page * page;
  void* mapping = mmap(nullptr, mapped + page, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (mapping == MAP_FAILED) return nullptr;
  char* start = static_cast<char*>(mapping) + (mapped - bytes) / 256 * 256;
  allocations_[start] = {bytes, static_cast<char*>(mapping), mapped};
  unlocked_ = false;
  unlock_memory();
  std::memset(mapping, kPoison, mapped);
  charge(static_cast<int64_t>(bytes));
  return start;
}

bool Machine::free(void* pointer) {
  const auto found = allocations_.find(static_cast<char*>(pointer));
  if (found == allocations_.end()) return false;
  munmap(found->second.mapping, found->second.mapped_bytes + getpagesize());
  used_ -= static_cast<int64_t>(found->second.bytes);
  allocations_.erase(found);
  return true;
}

bool Machine::is_device(const void* pointer, size_t bytes) const {
  const char* start = static_cast<const char*>(pointer);
  auto after = allocations_.upper_bound(start);
  if (after == allocations_.begin()) return false;
  --after;
  return start + bytes <= after->first + after->second.bytes;
}

void Machine::unlock_memory() {
  if (!std::exchange(unlocked_, true)) protect(PROT_READ | PROT_WRITE);
}

void Machine::lock_memory() {
  if (std::exchange(unlocked_, false)) protect(PROT_NONE);
}

void Machine::protect(int protection) {
  for (const auto& [start, allocation] : allocations_) {
    if (mprotect(allocation.mapping, allocation.mapped_bytes, protection) != 0) {
      fault("cannot change the protection of device memory");
    }
  }
}

// It is never destroyed, since a device may outlive any static object.
Machine& machine() {
  static Machine& only = *new Machine;
  return only;
}

}  // namespace weft::emulator
