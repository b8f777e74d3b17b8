// The per-node loader. A node's first rank opens the data, and its threads read the rows that the
// node's ranks need, once, into shared memory, ahead of the step.
#pragma once

#include <atomic>
#include <cstdint>
#include <memory>
#include <span>
#include <thread>
#include <vector>

#include "layouts/box.h"
#include "runtime/cluster/cluster.h"
#include "runtime/data/dataset.h"

namespace weft {

// Collective. An error on any node is thrown on all ranks, and nodes with different data are
// refused.
class DataSource {
 public:
  DataSource(Cluster& cluster, const DataRequest& request);

  const DataInfo& info() const { return info_; }
  // Null except on a node's first rank.
  const Dataset* dataset() const { return dataset_.get(); }

 private:
  friend class Loader;
  Cluster& cluster_;
  std::unique_ptr<Dataset> dataset_;
  DataInfo info_;
};

struct Batches {
  Split split = Split::train;
  int64_t batch = 0;  // Rows of the global batch.
  bool shuffle = false;
  uint64_t seed = 0;
  int64_t first_step = 0;  // From 0. An epoch has ceil(examples / batch) steps.
  int64_t steps = 0;       // How many batches to give, starting with that of first_step.
};

// A view of one batch. Rows are numbered in the global batch, and must be among those that this
// rank asked for. Rows from `real_examples` on are zeros, of weight 0.
class Batch {
 public:
  int64_t real_examples = 0;  // Of the global batch.

  // Rows follow each other densely, each laid out as in Example.
  std::span<const float> pixels(Range rows) const { return part(all_.pixels, rows); }
  std::span<const int32_t> tokens(Range rows) const { return part(all_.tokens, rows); }
  std::span<const int32_t> labels(Range rows) const { return part(all_.labels, rows); }
  std::span<const float> weights(Range rows) const { return part(all_.weights, rows); }

  std::span<const float> pixels(int64_t row) const { return pixels(Range{row, row + 1}); }
  std::span<const int32_t> tokens(int64_t row) const { return tokens(Range{row, row + 1}); }
  std::span<const int32_t> labels(int64_t row) const { return labels(Range{row, row + 1}); }
  std::span<const float> weights(int64_t row) const { return weights(Range{row, row + 1}); }

 private:
  friend class Loader;
  int64_t place_of(Range rows) const;

  template <class T>
  std::span<T> part(std::span<T> all, Range rows) const {
    if (rows.empty()) return {};
    const int64_t place = place_of(rows);
    const size_t width = all.size() / rows_.size();
    return all.subspan(place * width, rows.size() * width);
  }

  Example all_;
  std::span<const int64_t> rows_;  // The node's, ascending.
};

class Loader {
 public:
  // Collective. `rows` are the rows of the global batch that this rank needs; they may overlap, or
  // be none. `source` must outlive the loader.
  Loader(DataSource& source, const Batches& batches, const std::vector<Range>& rows);
  // Not collective, and allowed at any time.
  ~Loader();
  Loader(const Loader&) = delete;
  Loader& operator=(const Loader&) = delete;

  // Waits for the next batch, which is valid until the next call. Every rank calls it for every
  // step. A bad record is thrown here, on the ranks of its node, at the step that has it.
  Batch next();

  // Real examples of which this node needed any part, in the batches taken so far.
  int64_t examples_loaded() const { return examples_loaded_; }

 private:
  struct Progress;

  void stop();
  void run_thread(int thread);
  void fill(int64_t number, int thread) const;
  Batch view(int64_t number) const;
  SharedCounter& released_by(int local_rank) const;
  Progress& progress_of(int thread) const;

  DataSource& source_;
  Batches batches_;
  int64_t examples_;
  std::vector<int64_t> node_rows_;
  int thread_count_ = 1;
  int64_t slots_ = 0;
  int64_t slot_bytes_ = 0;
  int64_t header_bytes_ = 0;
  SharedMemory memory_;
  int64_t taken_ = 0;
  int64_t examples_loaded_ = 0;
  std::atomic<bool> stopping_ = false;
  std::vector<std::thread> threads_;
};

}  // namespace weft
