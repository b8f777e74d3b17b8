#include "runtime/weights/names.h"

#include "layouts/shape.h"

namespace weft {
namespace {

// torch.compile, FSDP and activation checkpointing may wrap any module. DistributedDataParallel and
// Lightning wrap the whole model.
std::string without_wrappers(std::string name) {
  for (const std::string_view wrapper :
       {"_orig_mod.", "_fsdp_wrapped_module.", "_checkpoint_wrapped_module."}) {
    for (size_t at = 0; (at = name.find(wrapper, at)) != std::string::npos;)
      name.erase(at, wrapper.size());
  }
  while (name.starts_with("module.") || name.starts_with("model."))
    name.erase(0, name.find('.') + 1);
  return name;
}

}  // namespace

bool is_stacked(const Variable& variable, const std::string& dim) {
  return variable.shape.rank() > 0 && variable.shape[0].name == dim &&
         variable.storage.file_order[0] == dim &&
         variable.name.find(dim + ".") != std::string::npos;
}

Variable slice_of(const Variable& stacked, int64_t index) {
  const std::string& dim = stacked.shape[0].name;
  Variable slice = stacked;
  slice.name.insert(slice.name.rfind(dim + ".") + dim.size(), "." + std::to_string(index));
  slice.shape = stacked.shape.without({dim});
  slice.storage.file_order.erase(slice.storage.file_order.begin());
  slice.storage.file_shape.erase(slice.storage.file_shape.begin());
  return slice;
}

TensorNames::TensorNames(const TensorFiles& files, std::string prefix)
    : files_(files), prefix_(std::move(prefix)) {
  for (const std::string& name : files.names()) unwrapped_.emplace(without_wrappers(name), name);
}

const TensorEntry* TensorNames::find(const std::string& name) const {
  Names spellings = {name};
  // The first BERT models have TensorFlow's names.
  if (name.ends_with("Norm.weight")) spellings.push_back(name.substr(0, name.size() - 6) + "gamma");
  if (name.ends_with("Norm.bias")) spellings.push_back(name.substr(0, name.size() - 4) + "beta");
  // BERT's last bias has two names, and transformers saves either.
  if (name == "cls.predictions.bias") spellings.emplace_back("cls.predictions.decoder.bias");
  if (name == "cls.predictions.decoder.bias") spellings.emplace_back("cls.predictions.bias");
  // T5's table has three, of which safetensors may keep any one.
  if (name == "shared.weight")
    spellings.insert(spellings.end(),
                     {"encoder.embed_tokens.weight", "decoder.embed_tokens.weight"});
  for (size_t i = 0, count = spellings.size(); i < count && name.starts_with(prefix_); ++i)
    spellings.push_back(spellings[i].substr(prefix_.size()));
  for (const std::string& spelling : spellings) {
    if (const TensorEntry* entry = files_.find(spelling)) return entry;
  }
  for (const std::string& spelling : spellings) {
    if (const auto found = unwrapped_.find(spelling); found != unwrapped_.end())
      return files_.find(found->second);
  }
  return nullptr;
}

}  // namespace weft
