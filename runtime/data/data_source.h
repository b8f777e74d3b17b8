// A data set as a job has it: open on each node's first rank, and described to all ranks.
#pragma once

#include <functional>

#include "runtime/cluster/cluster.h"
#include "runtime/data/example_parts.h"
#include "runtime/data/skipped_examples.h"

namespace weft {

// The bytes of one example's field.
inline int64_t bytes_in(const Field& field) { return field.shape.elements() * size_of(field.type); }

// What a node reads of each example.
struct FieldParts {
  FieldParts(const Fields& whole, ExampleParts parts);
  ExampleParts boxes;
  Fields fields;  // With the extents of those.
};

class DataSource {
 public:
  // `fields_for` is called on every rank, since the data may decide the fields' sizes. An error on
  // any node is thrown on all ranks, and nodes with different data are refused. Collective.
  DataSource(Cluster& cluster, const std::function<std::unique_ptr<Dataset>()>& open,
             const std::function<Fields(const DataInfo&)>& fields_for, bool needs_train = true,
             bool skips_bad_examples = false);

  Cluster& cluster() const { return cluster_; }
  const DataInfo& info() const { return info_; }
  const Fields& fields() const { return fields_; }
  int64_t examples_in(Split split) const {
    return split == Split::train ? info_.train_examples : info_.test_examples;
  }
  // Null except on a node's first rank.
  const Dataset* dataset() const { return dataset_.get(); }
  // Whether it can read less than whole examples. False except on a node's first rank.
  bool reads_parts() const { return dynamic_cast<const ReadsParts*>(dataset()) != nullptr; }
  // Reads an example into `places`, one for each field, and checks the fields' limits. With
  // `skips_bad_examples` it gives why the example cannot be read, and leaves zeros. A file system
  // that falters is no fault of the example, and is still thrown.
  std::optional<std::string> try_read(Split split, int64_t index, int64_t epoch,
                                      const FieldParts& parts,
                                      std::span<std::byte* const> places) const;
  static void clear(const FieldParts& parts, std::span<std::byte* const> places);
  SkippedExamples& skipped() { return skipped_; }

 private:
  void read(Split split, int64_t index, int64_t epoch, const FieldParts& parts,
            std::span<std::byte* const> places) const;
  uint64_t hash_some_examples(bool needs_train) const;

  Cluster& cluster_;
  std::unique_ptr<Dataset> dataset_;
  DataInfo info_;
  Fields fields_;
  bool skips_bad_examples_;
  SkippedExamples skipped_;
};

}  // namespace weft
