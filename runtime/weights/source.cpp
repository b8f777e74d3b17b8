#include "runtime/weights/source.h"

#include <set>

#include "runtime/checkpoint/checkpoint.h"
#include "runtime/checkpoint/run_folder.h"
#include "runtime/optimizers/update.h"
#include "runtime/weights/names.h"
#include "runtime/weights/order.h"

namespace weft {
namespace {

std::string to_string(const std::vector<int64_t>& sizes) {
  Names parts;
  for (int64_t size : sizes) parts.push_back(std::to_string(size));
  return "[" + join(parts) + "]";
}

class FileWeights final : public WeightSource {
 public:
  FileWeights(std::string path, const WeightNames& naming)
      : path_(std::move(path)),
        files_(path_),
        names_(files_, naming.prefix),
        ties_(naming.ties),
        unstacked_(naming.unstacked) {}

  Match match(const Variable& variable) override {
    if (is_stacked(variable, unstacked_)) {
      Match worst = Match::fits;
      for (int64_t i = 0; i < variable.shape[0].size; ++i)
        worst = std::max(worst, match(slice_of(variable, i)));
      return worst;
    }
    const TensorEntry* entry = find(variable.name);
    if (entry == nullptr) return Match::missing;
    used_.insert(entry->name);
    if (const TensorEntry* twin = tied_to(variable.name)) used_.insert(twin->name);
    return entry->shape == variable.storage.file_shape ? Match::fits : Match::other_shape;
  }

  std::vector<float> read(const Variable& variable, const Box& box) override {
    if (is_stacked(variable, unstacked_)) return read_slices(variable, box);
    const Match found = match(variable);
    if (found == Match::missing) {
      refuse("{} has no tensor '{}'. {}", path_, variable.name,
             suggest(variable.name, files_.names()));
    }
    const TensorEntry& entry = *find(variable.name);
    if (found == Match::other_shape) {
      refuse("'{}' in {} has the shape {}, and the model needs {}", entry.name, path_,
             to_string(entry.shape), to_string(variable.storage.file_shape));
    }
    std::vector<int64_t> sizes;
    Box part;
    Shape part_shape;
    for (const std::string& name : variable.storage.file_order) {
      const int d = variable.shape.find(name);
      sizes.push_back(variable.shape[d].size);
      part.push_back(box[d]);
      part_shape.push_back({name, box[d].size()});
    }
    std::vector<float> values(volume(box));
    if (!values.empty()) files_.read(entry.name, sizes, part, values);
    return reordered(std::move(values), part_shape, variable.shape.names());
  }

  Names unused() const {
    Names names = files_.names();
    std::erase_if(
        names,
        [&](const std::string& name) {  // Constants and copies are saved beside real weights.
          return used_.contains(name) || name.ends_with(".attn.bias") ||
                 name.ends_with("masked_bias") || name.ends_with("position_ids") ||
                 name.ends_with("rotary_emb.inv_freq") || name.ends_with(".num_batches_tracked") ||
                 name.ends_with("coder.embed_tokens.weight") ||
                 name.ends_with("EncDecAttention.relative_attention_bias.weight");
        });
    return names;
  }

 private:
  // Every rank checks all slices, also those that it does not hold.
  std::vector<float> read_slices(const Variable& variable, const Box& box) {
    std::vector<float> values;
    values.reserve(volume(box));
    for (int64_t i = 0; i < variable.shape[0].size; ++i) {
      Box part(box.begin() + 1, box.end());
      if (i < box[0].begin || i >= box[0].end) part[0] = {};
      const std::vector<float> slice = read(slice_of(variable, i), part);
      values.insert(values.end(), slice.begin(), slice.end());
    }
    return values;
  }

  const TensorEntry* tied_to(const std::string& name) const {
    return ties_.contains(name) ? names_.find(ties_.at(name)) : nullptr;
  }

  const TensorEntry* find(const std::string& name) const {
    const TensorEntry* entry = names_.find(name);
    return entry != nullptr ? entry : tied_to(name);
  }

  std::string path_;
  TensorFiles files_;
  TensorNames names_;
  std::map<std::string, std::string> ties_;
  std::string unstacked_;
  std::set<std::string> used_;
};

class SavedWeights final : public WeightSource {
 public:
  SavedWeights(const Checkpoint& checkpoint, const WeightNames& naming)
      : checkpoint_(checkpoint),
        merges_(naming.merges_adapters),
        base_(find_base(checkpoint.state().notes, checkpoint.folder())) {
    if (base_) frozen_.emplace(base_->path, naming);
  }

  Adapters adapters() const override { return adapters_in(checkpoint_.state().notes); }
  std::optional<BaseWeights> base() const override { return base_; }

  Match match(const Variable& variable) override {
    used_.insert(variable.name);
    const SavedTensor* saved = checkpoint_.find(variable.name);
    if (saved == nullptr) return frozen_ ? frozen_->match(variable) : Match::missing;
    return saved->shape == variable.shape.sizes() ? Match::fits : Match::other_shape;
  }

  std::vector<float> read(const Variable& variable, const Box& box) override {
    const bool left_out = frozen_ && checkpoint_.find(variable.name) == nullptr;
    std::vector<float> values = left_out ? frozen_->read(variable, box) : read_saved(variable, box);
    if (!merges_) return values;
    for (std::string& name : merge_adapter(checkpoint_, variable, box, values))
      used_.insert(std::move(name));
    return values;
  }

  // An export of the adapters alone leaves out the rest on purpose.
  Names unused() const {
    Names names;
    if (adapters().rank > 0 && !merges_) return names;
    for (const SavedTensor& tensor : checkpoint_.tensors()) {
      if (!used_.contains(tensor.name) && !is_optimizer_state(tensor.name))
        names.push_back(tensor.name);
    }
    return names;
  }

 private:
  std::vector<float> read_saved(const Variable& variable, const Box& box) {
    const Match found = match(variable);
    if (found == Match::missing)
      refuse("{} has no tensor '{}'", checkpoint_.folder().string(), variable.name);
    if (found == Match::other_shape) {
      refuse("'{}' in {} has the shape {}, and the model needs {}", variable.name,
             checkpoint_.folder().string(), to_string(checkpoint_.find(variable.name)->shape),
             to_string(variable.shape));
    }
    std::vector<float> values(volume(box));
    if (!values.empty()) checkpoint_.read(variable.name, box, values);
    return values;
  }

  const Checkpoint& checkpoint_;
  bool merges_;
  std::optional<BaseWeights> base_;
  std::optional<FileWeights> frozen_;
  std::set<std::string> used_;
};

}  // namespace

bool holds_checkpoints(const std::string& path) {
  return run_folder_of(path) || !list_checkpoints(path).empty();
}

std::unique_ptr<WeightSource> open_checkpoint(const Checkpoint& checkpoint,
                                              const WeightNames& naming) {
  return std::make_unique<SavedWeights>(checkpoint, naming);
}

std::optional<RunState> with_weights(Cluster& cluster, const std::string& path,
                                     const WeightNames& naming,
                                     const std::function<void(WeightSource&)>& use) {
  Names unused;
  std::optional<RunState> run;
  if (holds_checkpoints(path)) {
    const auto checkpoint = use_newest_checkpoint(cluster, path, [&](const Checkpoint& saved) {
      SavedWeights weights(saved, naming);
      use(weights);
      unused = weights.unused();
    });
    if (!checkpoint) refuse("the run {} has no checkpoint yet", path);
    run = checkpoint->state();
  } else {
    cluster.together([&] {
      FileWeights weights(path, naming);
      use(weights);
      unused = weights.unused();
    });
  }
  if (!unused.empty() && cluster.rank() == 0) {
    fmt::print(stderr, "note: the model does not use {} of the tensors in {}, such as '{}'\n",
               unused.size(), path, printable(unused[0], 100));
  }
  return run;
}

}  // namespace weft
