// Batch n goes into slot n % slots of a ring. Each thread fills its share of the rows and counts
// the batch as filled; each rank counts it as released when it asks for the next one.
#include "runtime/data/loader.h"

#include <sched.h>

#include <algorithm>
#include <cstdlib>
#include <cstring>

#include "layouts/messages.h"
#include "layouts/status.h"
#include "runtime/data/permutation.h"
#include "runtime/files/watched_file.h"

namespace weft {
namespace {

constexpr int64_t kRingBytes = 8 << 20;
constexpr int64_t kBytesPerThread = 1 << 20;
constexpr int64_t kMaxThreads = 16;
constexpr int64_t kMostStandIns = 32;
// Added to a counter by whoever leaves, so that nobody waits on it again.
constexpr int64_t kGone = int64_t{1} << 60;

std::vector<int64_t> rows_of_node(Cluster& cluster, const std::vector<Range>& mine, int64_t batch) {
  const std::vector<std::string> all = cluster.all_gather(bytes_of(mine));
  std::vector<bool> needed(batch);
  for (const int rank : cluster.nodes()[cluster.node()].ranks) {
    for (size_t at = 0; at < all[rank].size(); at += sizeof(Range)) {
      Range rows;
      std::memcpy(static_cast<void*>(&rows), all[rank].data() + at, sizeof rows);
      if (!Range{0, batch}.contains(rows))
        fail("rows {} to {} are not in a batch of {}", rows.begin, rows.end, batch);
      for (int64_t row = rows.begin; row < rows.end; ++row) needed[row] = true;
    }
  }
  std::vector<int64_t> rows;
  for (int64_t row = 0; row < batch; ++row) {
    if (needed[row]) rows.push_back(row);
  }
  return rows;
}

// The boxes around what the node's ranks need, or whole examples where the data has only those.
ExampleParts parts_of_node(DataSource& source, const ExampleParts& mine) {
  Cluster& cluster = source.cluster();
  ExampleParts whole = whole_example(source.fields());
  const bool reads_whole = mine.empty() || (cluster.local_rank() == 0 && !source.reads_parts());
  Box ranges;
  for (const Box& box : reads_whole ? whole : mine)
    ranges.insert(ranges.end(), box.begin(), box.end());
  const Names all = cluster.all_gather(bytes_of(ranges));
  std::vector<Range> around(ranges.size());
  for (const int rank : cluster.nodes()[cluster.node()].ranks) {
    all[rank].copy(reinterpret_cast<char*>(ranges.data()), all[rank].size());
    for (size_t i = 0; i < ranges.size(); ++i) around[i] = enclose(around[i], ranges[i]);
  }
  auto next = around.begin();
  for (Box& box : whole) {
    for (Range& range : box) {
      // A field that nobody reads is still checked.
      if (!next->empty()) range = *next;
      ++next;
    }
  }
  return whole;
}

int choose_threads(const DataInfo& data, int64_t rows, int64_t slot_bytes) {
  const int64_t cores = std::clamp<int64_t>(std::thread::hardware_concurrency(), 1, kMaxThreads);
  return static_cast<int>(
      std::clamp<int64_t>(data.slow ? rows / 4 : slot_bytes / kBytesPerThread, 1, cores));
}

// The rank that frees a slot wakes the thread, and is about to launch a step. Under this policy the
// thread keeps its share of the cores, but waits for its turn. A refusal does no harm.
void stop_preempting() {
  const sched_param priority{};
  sched_setscheduler(0, SCHED_BATCH, &priority);
}

std::chrono::milliseconds delay_for_tests() {
  const char* text = std::getenv("WEFT_SLOW_LOADER_MS");
  return std::chrono::milliseconds(text == nullptr ? 0 : std::strtol(text, nullptr, 10));
}

}  // namespace

struct Loader::Progress {
  SharedCounter filled;
  // A thread that ends early says why, and before which batch, counted from 1.
  std::atomic<int64_t> ended_before;
  int status;
  char reason[4000];
};

std::span<const std::byte> LoadedBatch::values(size_t field, Range rows) const {
  if (rows.empty()) return {};
  const int64_t place = std::lower_bound(rows_.begin(), rows_.end(), rows.begin) - rows_.begin();
  const int64_t last = place + rows.size() - 1;
  if (last >= std::ssize(rows_) || rows_[place] != rows.begin || rows_[last] != rows.end - 1) {
    fail("rows {} to {} of the batch were not loaded on this node", rows.begin, rows.end);
  }
  const size_t width = fields_[field].size() / rows_.size();
  return fields_[field].subspan(place * width, rows.size() * width);
}

Loader::Loader(DataSource& source, const Batches& batches, const std::vector<Range>& rows,
               const ExampleParts& parts)
    : source_(source),
      batches_(batches),
      examples_(source.examples_in(batches.split)),
      parts_(source.fields(), parts_of_node(source, parts)) {
  if (batches.limit > 0) examples_ = std::min(examples_, batches.limit);
  if (batches.batch < 1) refuse("a batch needs at least one example, not {}", batches.batch);
  if (examples_ == 0 && batches.steps > 0) {
    refuse("the data has no {} examples", batches.split == Split::train ? "training" : "test");
  }
  Cluster& cluster = source.cluster();
  node_rows_ = rows_of_node(cluster, rows, batches.batch);
  int64_t row_bytes = 0;
  for (const Field& field : parts_.fields) row_bytes += bytes_in(field);
  slot_bytes_ = ceil_div(std::max<int64_t>(std::ssize(node_rows_) * row_bytes, 1), 64) * 64;
  slots_ = std::clamp<int64_t>(kRingBytes / slot_bytes_, 3, 8);

  const int threads = source.dataset() != nullptr
                          ? choose_threads(source.info(), std::ssize(node_rows_), slot_bytes_)
                          : 0;
  thread_count_ =
      std::stoi(cluster.all_gather(std::to_string(threads))[cluster.rank() - cluster.local_rank()]);
  header_bytes_ = cluster.local_size() * int64_t{sizeof(SharedCounter)} +
                  thread_count_ * int64_t{sizeof(Progress)};
  memory_ = cluster.share(header_bytes_ + slots_ * slot_bytes_);
  try {
    for (int thread = 0; thread < threads; ++thread)
      threads_.emplace_back([this, thread] { run_thread(thread); });
  } catch (...) {
    stop();
    throw;
  }
}

Loader::~Loader() { stop(); }

void Loader::stop() {
  stopping_ = true;
  const Cluster& cluster = source_.cluster();
  for (int rank = 0; rank < cluster.local_size(); ++rank) {
    // The first rank's threads may be waiting for any rank.
    if (rank == cluster.local_rank() || cluster.local_rank() == 0) released_by(rank).add(kGone);
  }
  for (std::thread& thread : threads_) thread.join();
}

SharedCounter& Loader::released_by(int local_rank) const {
  return reinterpret_cast<SharedCounter*>(memory_.data())[local_rank];
}

Loader::Progress& Loader::progress_of(int thread) const {
  return reinterpret_cast<Progress*>(memory_.data() + header_bytes_)[-1 - thread];
}

LoadedBatch Loader::view(int64_t number) const {
  const int64_t step = (batches_.first_step + number) % ceil_div(examples_, batches_.batch);
  std::byte* at = memory_.data() + header_bytes_ + number % slots_ * slot_bytes_;
  LoadedBatch batch;
  batch.real_examples = std::min(batches_.batch, examples_ - step * batches_.batch);
  batch.rows_ = node_rows_;
  batch.parts_ = &parts_.boxes;
  for (const Field& field : parts_.fields) {
    at += batch.fields_.emplace_back(at, node_rows_.size() * bytes_in(field)).size();
  }
  return batch;
}

bool Loader::read_stand_in(int64_t index, int64_t epoch, std::span<std::byte* const> places) const {
  const int64_t all = source_.examples_in(batches_.split);
  for (int64_t n = 0; n < std::min(kMostStandIns, all); ++n) {
    const int64_t other = (index + 1 + n * std::max<int64_t>(all / kMostStandIns, 1)) % all;
    if (!source_.try_read(batches_.split, other, epoch, parts_, places)) return true;
  }
  return false;
}

void Loader::fill(int64_t number, int thread) {
  const LoadedBatch batch = view(number);
  const int64_t steps_per_epoch = ceil_div(examples_, batches_.batch);
  const int64_t epoch = (batches_.first_step + number) / steps_per_epoch;
  const int64_t first = (batches_.first_step + number) % steps_per_epoch * batches_.batch;
  const Permutation shuffled(key_for(batches_.seed, SeedUse::shuffle, epoch), examples_);
  const int64_t rows = std::ssize(node_rows_);
  std::vector<std::byte*> places(batch.fields_.size());
  for (int64_t i = rows * thread / thread_count_; i < rows * (thread + 1) / thread_count_; ++i) {
    for (size_t field = 0; field < places.size(); ++field)
      places[field] = &batch.fields_[field][i * bytes_in(parts_.fields[field])];
    const bool real = node_rows_[i] < batch.real_examples;
    const bool zeros_serve = source_.info().pads_with_zeros;
    if (!real && zeros_serve) {
      DataSource::clear(parts_, places);
      continue;
    }
    const int64_t place = first + (real ? node_rows_[i] : 0);
    const int64_t index = batches_.shuffle ? shuffled(place) : place;
    const auto why_not = source_.try_read(batches_.split, index, epoch, parts_, places);
    if (!why_not) continue;
    // Its weight is 0, but the model must still be able to compute with what stands in for it.
    if (!read_stand_in(index, epoch, places)) {
      refuse("{}. Nor can others from all over the data be read, so none is skipped", *why_not);
    }
    if (zeros_serve) DataSource::clear(parts_, places);
    const std::lock_guard lock(bad_mutex_);
    if (real) bad_[number].push_back({node_rows_[i], index, *why_not});
  }
}

void Loader::run_thread(int thread) {
  stop_preempting();
  Progress& progress = progress_of(thread);
  const std::chrono::milliseconds delay = delay_for_tests();
  int64_t number = 0;
  try {
    for (; number < batches_.steps; ++number) {
      for (int rank = 0; rank < source_.cluster().local_size(); ++rank) {
        // A full ring is left to drain by half, so the thread takes a core from the step less
        // often.
        SharedCounter& released = released_by(rank);
        if (released.value() <= number - slots_) released.wait_for(number - slots_ + slots_ / 2);
      }
      if (stopping_) fail("the first rank of this node closed its loader");
      std::this_thread::sleep_for(delay);
      WatchedFile::check_reads_of([&] { fill(number, thread); });
      progress.filled.add();
    }
  } catch (const std::exception& error) {
    progress.status = status_of(error);
    std::string_view(error.what()).copy(progress.reason, sizeof progress.reason - 1);
    progress.ended_before = number + 1;
    progress.filled.add(kGone);
  }
}

LoadedBatch Loader::next() {
  if (taken_ == batches_.steps)
    fail("a loader of {} batches was asked for one more", batches_.steps);
  Cluster& cluster = source_.cluster();
  if (taken_ > 0) released_by(cluster.local_rank()).add();
  ++taken_;
  for (int thread = 0; thread < thread_count_; ++thread) {
    Progress& progress = progress_of(thread);
    if (progress.filled.value() < taken_) {
      cluster.waiting_for("the next batch from its node's loader");
      progress.filled.wait_for(taken_);
      cluster.waiting_for({});
    }
    if (const int64_t end = progress.ended_before; end != 0 && end <= taken_) {
      throw_with_status(progress.status, progress.reason);
    }
  }
  LoadedBatch batch = view(taken_ - 1);
  const std::lock_guard lock(bad_mutex_);
  if (auto found = bad_.extract(taken_ - 1)) batch.bad = std::move(found.mapped());
  examples_loaded_ += std::lower_bound(node_rows_.begin(), node_rows_.end(), batch.real_examples) -
                      node_rows_.begin();
  return batch;
}

}  // namespace weft
