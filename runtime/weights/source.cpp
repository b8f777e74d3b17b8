#include "runtime/weights/source.h"

#include <set>

#include "runtime/checkpoint/checkpoint.h"
#include "runtime/checkpoint/run_folder.h"
#include "runtime/files/safetensors.h"
#include "runtime/optimizers/update.h"
#include "runtime/weights/order.h"

namespace weft {
namespace {

std::string to_string(const std::vector<int64_t>& sizes) {
  Names parts;
  for (int64_t size : sizes) parts.push_back(std::to_string(size));
  return "[" + join(parts) + "]";
}

class FileWeights {
 public:
  FileWeights(std::string path, std::string prefix)
      : path_(std::move(path)), files_(path_), prefix_(std::move(prefix)) {}

  std::vector<float> read(const Variable& variable, const Box& box) {
    const TensorEntry& entry = find(variable.name);
    if (entry.shape != variable.storage.file_shape) {
      refuse("'{}' in {} has the shape {}, and the model needs {}", entry.name, path_,
             to_string(entry.shape), to_string(variable.storage.file_shape));
    }
    used_.insert(entry.name);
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
    std::erase_if(names, [&](const std::string& name) {  // Masks are saved beside real weights.
      return used_.contains(name) || name.ends_with(".attn.bias") ||
             name.ends_with("masked_bias") || name.ends_with("position_ids");
    });
    return names;
  }

 private:
  const TensorEntry& find(const std::string& name) const {
    Names spellings = {name};
    if (name.ends_with("Norm.weight"))
      spellings.push_back(name.substr(0, name.size() - 6) + "gamma");
    if (name.ends_with("Norm.bias")) spellings.push_back(name.substr(0, name.size() - 4) + "beta");
    for (const std::string& spelling : spellings) {
      const TensorEntry* entry = files_.find(spelling);
      if (entry == nullptr && spelling.starts_with(prefix_))
        entry = files_.find(spelling.substr(prefix_.size()));
      if (entry != nullptr) return *entry;
    }
    refuse("{} has no tensor '{}'. {}", path_, name, suggest(name, files_.names()));
  }

  std::string path_;
  TensorFiles files_;
  std::string prefix_;
  std::set<std::string> used_;
};

std::vector<float> read_saved(const Checkpoint& checkpoint, const Variable& variable,
                              const Box& box) {
  const SavedTensor* saved = checkpoint.find(variable.name);
  if (saved == nullptr)
    refuse("{} has no tensor '{}'", checkpoint.folder().string(), variable.name);
  if (saved->shape != variable.shape.sizes()) {
    refuse("'{}' in {} has the shape {}, and the model needs {}", variable.name,
           checkpoint.folder().string(), to_string(saved->shape), to_string(variable.shape));
  }
  std::vector<float> values(volume(box));
  if (!values.empty()) checkpoint.read(variable.name, box, values);
  return values;
}

}  // namespace

std::optional<RunState> with_weights(Cluster& cluster, const std::string& path,
                                     const std::string& prefix,
                                     const std::function<void(const ReadWeight&)>& use) {
  const auto note = [&](const Names& unused) {
    if (unused.empty() || cluster.rank() != 0) return;
    fmt::print(stderr, "note: the model does not use {} of the tensors in {}, such as '{}'\n",
               unused.size(), path, printable(unused[0], 100));
  };
  if (run_folder_of(path)) {
    std::set<std::string> used;
    const auto checkpoint = use_newest_checkpoint(cluster, path, [&](const Checkpoint& saved) {
      use([&](const Variable& variable, const Box& box) {
        used.insert(variable.name);
        return read_saved(saved, variable, box);
      });
    });
    if (!checkpoint) refuse("the run {} has no checkpoint yet", path);
    Names unused;
    for (const SavedTensor& tensor : checkpoint->tensors()) {
      if (!used.contains(tensor.name) &&
          !tensor.name.starts_with(kOptimizerScope + std::string(".")))
        unused.push_back(tensor.name);
    }
    note(unused);
    return checkpoint->state();
  }
  cluster.together([&] {
    FileWeights weights(path, prefix);
    use([&](const Variable& variable, const Box& box) { return weights.read(variable, box); });
    note(weights.unused());
  });
  return std::nullopt;
}

}  // namespace weft
