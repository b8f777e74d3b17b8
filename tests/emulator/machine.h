// The emulated host: its GPUs, their memory, and counts of what the process asked of them.
#pragma once

#include <cuda_runtime_api.h>

#include <cstdint>
#include <map>
#include <mutex>
#include <random>
#include <set>
#include <string>
#include <vector>

namespace weft::emulator {

// Memory that nothing has written reads as NaN, in fp32 and in bf16.
constexpr char kPoison = '\xff';

// Ends the process over what a real GPU would answer with a hang or with wrong numbers.
[[noreturn]] void fault(const std::string& problem);

// Prints why a call is turned down, and gives the status that it returns.
template <class Status>
Status reject(Status status, const std::string& problem) {
  std::fprintf(stderr, "emulator: %s\n", problem.c_str());
  return status;
}

std::string setting(const char* name, const std::string& otherwise = "");

struct Counters {
  int64_t graph_launches = 0;
  int64_t launches = 0;  // Kernels, products and NCCL groups that the host issued outside a graph.
  int64_t kernels = 0;   // Kernels and products that ran, however they were launched.
  int64_t collectives = 0;
  int64_t allocations = 0;
  int64_t host_waits = 0;
  int64_t peak_bytes = 0;
  std::set<int> devices;  // Those with a context, as the host numbers them.
};

struct Allocation {
  size_t bytes = 0;
  char* mapping = nullptr;
  size_t mapped_bytes = 0;  // Without the guard page after them.
};

class Machine {
 public:
  Machine();

  // The host's number for each GPU that CUDA_VISIBLE_DEVICES lets through.
  const std::vector<int>& visible() const { return visible_; }
  cudaUUID_t uuid(int gpu) const;
  size_t host_id() const { return std::hash<std::string>()(host_); }
  // The calling thread's GPU, which gets a context if it has none.
  int touch();
  void select(int ordinal);

  int64_t capacity() const { return capacity_; }
  int64_t used() const { return used_; }
  // Counts memory that a library takes for itself, or gives back. Returns whether there is room.
  bool charge(int64_t bytes);
  void* allocate(size_t bytes);
  bool free(void* pointer);
  bool is_device(const void* pointer, size_t bytes) const;
  // Device memory can be touched only from here to the end of the API call.
  void unlock_memory();
  void lock_memory();

  std::recursive_mutex mutex;
  std::mt19937_64 random;
  Counters counters;
  std::map<const char*, size_t> pinned;

 private:
  void protect(int protection);

  std::string host_;
  std::vector<int> visible_;
  int64_t capacity_;
  int64_t used_ = 0;
  std::map<const char*, Allocation> allocations_;
  bool unlocked_ = false;
};

// The process has one, as it would have one driver.
Machine& machine();

// Stands at the top of each stand-in function.
class ApiCall {
 public:
  ApiCall() : lock_(machine().mutex) {}
  ~ApiCall() { machine().lock_memory(); }
  ApiCall(const ApiCall&) = delete;
  ApiCall& operator=(const ApiCall&) = delete;

 private:
  std::lock_guard<std::recursive_mutex> lock_;
};

}  // namespace weft::emulator
