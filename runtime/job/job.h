// A model with its sizes and settings, after all layers of options have been put together.
#pragma once

#include <filesystem>
#include <vector>

#include "runtime/checkpoint/run_folder.h"
#include "runtime/compile/target.h"
#include "runtime/data/dataset.h"
#include "runtime/settings/settings.h"
#include "runtime/tasks/model.h"

namespace weft {

class Job {
 public:
  // `--init` gives the model and its sizes, where it is a run or a Hugging Face folder. With
  // `--resume`, so does the run being resumed, which also gives its other settings.
  static Job for_training(const std::vector<Model>& models, Options given);
  // The model in `from`, which becomes the job's `init`.
  static Job from_weights(const std::vector<Model>& models, const std::string& from, Options given);

  const Model& model() const { return *model_; }
  const Options& options() const { return options_; }
  const Settings& settings() const { return settings_; }
  // An image's sizes that neither the data nor the user has given are MNIST's.
  Sizes sizes() const;
  bool reads_text() const { return model_->objective != Objective::classify_images; }

  void set(const std::string& option, const std::string& value);
  void set_size(const std::string& key, double value) { options_.sizes[key] = value; }
  DataRequest data_request() const;
  void take_sizes_from(const DataInfo& data);

  Target target(int ranks, int rank, kernels::Backend backend) const {
    return target_of(settings_, ranks, rank, backend);
  }
  // The settings that reproduce it, in any working folder.
  std::string saved_settings() const;

 private:
  Job(const std::vector<Model>& models, Options options);

  const Model* model_;
  Options options_;
  Settings settings_;
};

}  // namespace weft
