// The descriptors of the stand-in for cuDNN, and the arithmetic of a graph of them.
#pragma once

#include <cudnn.h>

#include <map>
#include <vector>

#include "tests/emulator/machine.h"

namespace weft::emulator::cudnn {

// It holds copies of the descriptors that its attributes name.
struct Node {
  cudnnBackendDescriptorType_t type;
  bool finalized = false;
  std::map<cudnnBackendAttributeName_t, std::vector<char>> values;
  std::map<cudnnBackendAttributeName_t, std::vector<Node>> parts;

  bool has(cudnnBackendAttributeName_t name) const {
    return values.contains(name) || parts.contains(name);
  }
  template <class T>
  std::vector<T> list(cudnnBackendAttributeName_t name) const {
    const std::vector<char>& bytes = find(values, name);
    const auto* first = reinterpret_cast<const T*>(bytes.data());
    return std::vector<T>(first, first + bytes.size() / sizeof(T));
  }
  template <class T>
  T get(cudnnBackendAttributeName_t name) const {
    return list<T>(name).at(0);
  }
  const Node& operator[](cudnnBackendAttributeName_t name) const { return find(parts, name).at(0); }

 private:
  template <class Map>
  static const typename Map::mapped_type& find(const Map& map, cudnnBackendAttributeName_t name) {
    if (!map.contains(name)) fault("cuDNN: attribute " + std::to_string(name) + " is not set");
    return map.at(name);
  }
};

struct Execution {
  std::map<int64_t, void*> addresses;  // By the tensors' ids.
  std::map<int64_t, float> scalars;
  bool tf32 = false;
  float error = 0;           // Every result is off by this share of itself.
  bool skips_zeros = false;  // A result of zero is left unwritten.
};

// Runs the operations in their order. Ends the process if shapes, layouts or addresses are wrong.
void execute(const std::vector<Node>& operations, const Execution& execution);

}  // namespace weft::emulator::cudnn
