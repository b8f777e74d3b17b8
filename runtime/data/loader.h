// The per-node loader. A node's first rank opens the data, and its threads read the rows that the
// node's ranks need, once, into shared memory, ahead of the step.
#pragma once

#include <atomic>
#include <cstdint>
#include <map>
#include <memory>
#include <mutex>
#include <span>
#include <thread>
#include <vector>

#include "layouts/box.h"
#include "runtime/data/data_source.h"

namespace weft {

struct Batches {
  Split split = Split::train;
  int64_t batch = 0;  // Rows of the global batch.
  bool shuffle = false;
  uint64_t seed = 0;
  int64_t first_step = 0;  // From 0. An epoch has ceil(examples / batch) steps.
  int64_t steps = 0;       // How many batches to give, starting with that of first_step.
  int64_t limit = 0;       // If given, only that many of the split's examples are used.
};

// One that --skip-bad-examples passes over.
struct BadExample {
  int64_t row = 0;    // In the global batch.
  int64_t index = 0;  // In its split.
  std::string reason;
};

// A view of one batch. Rows are numbered in the global batch, and must be among those that this
// rank asked for. Those from `real_examples` on only fill the batch; see DataInfo::pads_with_zeros.
class LoadedBatch {
 public:
  int64_t real_examples = 0;          // Of the global batch.
  std::vector<BadExample> bad;        // Among this node's rows. Only its first rank knows them.
  std::vector<int64_t> skipped_rows;  // Those of all nodes, ascending, once they have agreed.

  // The box of each example that the node has of a field.
  const Box& part_of(size_t field) const { return (*parts_)[field]; }
  // The values of a field, by its number. The rows' parts follow each other densely.
  std::span<const std::byte> values(size_t field, Range rows) const;

 private:
  friend class Loader;

  std::vector<std::span<std::byte>> fields_;
  std::span<const int64_t> rows_;  // The node's, ascending.
  const ExampleParts* parts_ = nullptr;
};

class Loader {
 public:
  // Collective. `rows` are the rows of the global batch that this rank needs; they may overlap, or
  // be none. `parts`, if given, are all that it needs of each; an empty box is nothing. `source`
  // must outlive the loader.
  Loader(DataSource& source, const Batches& batches, const std::vector<Range>& rows,
         const ExampleParts& parts = {});
  // Not collective, and allowed at any time.
  ~Loader();
  Loader(const Loader&) = delete;
  Loader& operator=(const Loader&) = delete;

  // Waits for the next batch, which is valid until the next call. Every rank calls it for every
  // step. A bad record is thrown here, on the ranks of its node, at the step that has it.
  LoadedBatch next();

  // Real examples of which this node needed any part, in the batches taken so far.
  int64_t examples_loaded() const { return examples_loaded_; }

 private:
  struct Progress;

  void stop();
  void run_thread(int thread);
  // The first of some examples from all over the split that can be read. False if none can.
  bool read_stand_in(int64_t index, int64_t epoch, std::span<std::byte* const> places) const;
  void fill(int64_t number, int thread);
  LoadedBatch view(int64_t number) const;
  SharedCounter& released_by(int local_rank) const;
  Progress& progress_of(int thread) const;

  DataSource& source_;
  Batches batches_;
  int64_t examples_;
  FieldParts parts_;
  std::vector<int64_t> node_rows_;
  int thread_count_ = 1;
  int64_t slots_ = 0;
  int64_t slot_bytes_ = 0;
  int64_t header_bytes_ = 0;
  SharedMemory memory_;
  int64_t taken_ = 0;
  int64_t examples_loaded_ = 0;
  std::atomic<bool> stopping_ = false;
  std::mutex bad_mutex_;
  std::map<int64_t, std::vector<BadExample>> bad_;  // By batch.
  std::vector<std::thread> threads_;
};

}  // namespace weft
