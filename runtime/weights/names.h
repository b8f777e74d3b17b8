// Finds a model's tensors in files, under the names that people's training scripts leave.
#pragma once

#include "runtime/files/safetensors.h"

namespace weft {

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
