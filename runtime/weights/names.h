// Finds a model's tensors in files, under the names that people's training scripts leave.
#pragma once

#include "runtime/files/safetensors.h"
#include "runtime/graph/graph.h"

namespace weft {

// Whether files hold a tensor for each index of the variable's first dimension, which is `dim`.
bool is_stacked(const Variable& variable, const std::string& dim);
// One of those tensors.
Variable slice_of(const Variable& stacked, int64_t index);

class TensorNames {
 public:
  // Names in the files may lack `prefix`. The files must outlive this.
  TensorNames(const TensorFiles& files, std::string prefix);

  // Null if there is none.
  const TensorEntry* find(const std::string& name) const;

 private:
  const TensorFiles& files_;
  std::string prefix_;
  std::map<std::string, std::string> unwrapped_;  // To the name in the files.
};

}  // namespace weft
