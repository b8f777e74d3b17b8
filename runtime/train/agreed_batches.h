// Batches about which all nodes agree before any uses them. Each node loads its own rows, so only
// it knows of a bad one. If it alone failed, the others would be in the step already, and nothing
// could be saved.
#pragma once

#include "layouts/status.h"
#include "runtime/train/feeding.h"

namespace weft {

// Thrown on all ranks at one place, with the device's state untouched.
class SoundFailure : public StatusError {
 public:
  explicit SoundFailure(const std::exception& cause)
      : StatusError(status_of(cause), cause.what()) {}
};

// As Cluster::together, but throws SoundFailure.
void soundly(Cluster& cluster, const std::function<void()>& work);

class AgreedBatches {
 public:
  AgreedBatches(DataSource& source, const Batches& batches, const Compiled& program)
      : source_(source),
        split_(batches.split),
        loader_(source, batches, rows_needed(program), parts_needed(program, source.fields())) {}

  // Waits for this node's part of the next batch.
  void load();
  // Gives that batch, or throws SoundFailure. A flag travels with the check, which saves the caller
  // a collective: `alert` stays false only if it was false on every rank. Collective.
  const LoadedBatch& agree(bool& alert);

  int64_t examples_loaded() const { return loader_.examples_loaded(); }

 private:
  void share_bad_examples();

  DataSource& source_;
  Split split_;
  Loader loader_;
  LoadedBatch batch_;
  std::exception_ptr failure_;
};

}  // namespace weft
