// A model and its task with their sizes and settings, after all layers of options have been put
// together.
#pragma once

#include <filesystem>
#include <vector>

#include "runtime/checkpoint/run_folder.h"
#include "runtime/compile/target.h"
#include "runtime/job/catalog.h"
#include "runtime/settings/settings.h"

namespace weft {

// What speed is counted in.
struct Items {
  std::string name;  // "examples" or "tokens"
  int64_t in_step = 0;
};

// The catalog must outlive it.
class Job {
 public:
  // `--init` gives the model and its sizes, where it is a run or a Hugging Face folder. With
  // `--resume`, so does the run being resumed, which also gives its other settings.
  static Job for_training(const Catalog& catalog, Options given);
  // The model in `from`, which becomes the job's `init`.
  static Job from_weights(const Catalog& catalog, const std::string& from, Options given);

  const Model& model() const { return *model_; }
  const Task& task() const { return task_; }
  bool is_builtin_task(const std::string& name) const;
  bool classifies_texts() const;
  const Options& options() const { return options_; }
  const Settings& settings() const { return settings_; }
  // A key that is left to the data has the value that `--init` was trained with, or else the
  // task's, until the data gives one.
  Sizes sizes() const;
  Fields fields() const;
  // Whether it is from a Hugging Face folder that says nothing of the size of its pictures.
  bool takes_any_picture_size() const;
  Items items() const;

  // An empty value takes the option away.
  void set(const std::string& option, const std::string& value);
  void set_size(const std::string& key, double value) { options_.sizes[key] = value; }
  // Of `former`, it has only the sizes.
  DataRequest data_request() const;
  void take_sizes_from(const DataInfo& data);
  // Weights the loss if only some of the data's labels are targets, and shortens the fields that
  // the data never fills.
  void take_rows_from(const DataInfo& data);

  Target target(int ranks, int rank, kernels::Backend backend) const {
    return target_of(settings_, ranks, rank, backend);
  }
  // The settings that reproduce it, in any working folder.
  std::string saved_settings() const;

 private:
  Job(const Catalog& catalog, Options options, const Options& inherited);
  void describe_model();
  void read_settings();
  void shape_rows(bool skips_labels);

  const Catalog* catalog_;
  std::shared_ptr<const Described> described_;
  const Model* model_;
  Task task_;
  std::map<std::string, double> former_sizes_;
  std::map<std::string, int64_t> longest_;
  Options options_;
  Settings settings_;
};

}  // namespace weft
