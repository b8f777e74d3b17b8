// cuDNN's graph API, loaded at run time, and the descriptors that all of its calls take.
#pragma once

#include <cudnn.h>

#include <memory>
#include <string>
#include <type_traits>
#include <vector>

namespace weft::kernels::cuda::cudnn {

struct Api {
  // Throws Error if the library is missing or too old. It is never unloaded.
  Api();

  // Throws Error unless all is well. `doing` completes "cuDNN failed while ...".
  void check(cudnnStatus_t status, const char* doing) const;
  std::string name() const;  // "cuDNN 9.19.0"

  decltype(&cudnnGetVersion) version;
  decltype(&cudnnGetErrorString) error_string;
  decltype(&cudnnGetLastErrorString) last_error;
  decltype(&cudnnCreate) create;
  decltype(&cudnnDestroy) destroy;
  decltype(&cudnnSetStream) set_stream;
  decltype(&cudnnBackendCreateDescriptor) create_descriptor;
  decltype(&cudnnBackendDestroyDescriptor) destroy_descriptor;
  decltype(&cudnnBackendSetAttribute) set_attribute;
  decltype(&cudnnBackendGetAttribute) get_attribute;
  decltype(&cudnnBackendFinalize) finalize;
  decltype(&cudnnBackendExecute) execute;
};

template <class T>
constexpr cudnnBackendAttributeType_t attribute_type() {
  using std::is_same_v;
  if constexpr (is_same_v<T, bool>) return CUDNN_TYPE_BOOLEAN;
  if constexpr (is_same_v<T, char>) return CUDNN_TYPE_CHAR;
  if constexpr (is_same_v<T, int64_t>) return CUDNN_TYPE_INT64;
  if constexpr (is_same_v<T, float>) return CUDNN_TYPE_FLOAT;
  if constexpr (is_same_v<T, void*>) return CUDNN_TYPE_VOID_PTR;
  if constexpr (is_same_v<T, cudnnHandle_t>) return CUDNN_TYPE_HANDLE;
  if constexpr (is_same_v<T, cudnnDataType_t>) return CUDNN_TYPE_DATA_TYPE;
  if constexpr (is_same_v<T, cudnnConvolutionMode_t>) return CUDNN_TYPE_CONVOLUTION_MODE;
  if constexpr (is_same_v<T, cudnnPointwiseMode_t>) return CUDNN_TYPE_POINTWISE_MODE;
  if constexpr (is_same_v<T, cudnnReduceTensorOp_t>) return CUDNN_TYPE_REDUCTION_OPERATOR_TYPE;
  if constexpr (is_same_v<T, cudnnBackendHeurMode_t>) return CUDNN_TYPE_HEUR_MODE;
  if constexpr (is_same_v<T, cudnnBackendNumericalNote_t>) return CUDNN_TYPE_NUMERICAL_NOTE;
  throw "no attribute has this type";  // Stops the compiler, since every use is a constant.
}

// Copies share one descriptor, which keeps alive those that its attributes name.
class Descriptor {
 public:
  Descriptor(const Api& api, cudnnBackendDescriptorType_t type);

  template <class T>
  Descriptor& set(cudnnBackendAttributeName_t name, const T& value) {
    constexpr auto kType = attribute_type<T>();
    return set(name, kType, 1, &value);
  }
  template <class T>
  Descriptor& set(cudnnBackendAttributeName_t name, const std::vector<T>& values) {
    constexpr auto kType = attribute_type<T>();
    return set(name, kType, std::ssize(values), values.data());
  }
  Descriptor& set(cudnnBackendAttributeName_t name, const std::vector<Descriptor>& parts);
  Descriptor& set(cudnnBackendAttributeName_t name, const Descriptor& part) {
    return set(name, std::vector{part});
  }
  Descriptor& finalize(const char* doing);

  template <class T>
  std::vector<T> get(cudnnBackendAttributeName_t name, int64_t at_most) const {
    constexpr auto kType = attribute_type<T>();
    std::vector<T> values(at_most);
    values.resize(get(name, kType, at_most, values.data()));
    return values;
  }
  // Descriptors of the given type. If `at_most` is negative, all that there are.
  std::vector<Descriptor> get(cudnnBackendAttributeName_t name, cudnnBackendDescriptorType_t type,
                              int64_t at_most) const;

  cudnnBackendDescriptor_t raw() const { return state_->raw.get(); }

 private:
  struct State {
    const Api& api;
    std::vector<Descriptor> parts;
    std::unique_ptr<void, decltype(Api::destroy_descriptor)> raw;
  };

  Descriptor& set(cudnnBackendAttributeName_t name, cudnnBackendAttributeType_t type, int64_t count,
                  const void* values);
  int64_t get(cudnnBackendAttributeName_t name, cudnnBackendAttributeType_t type, int64_t at_most,
              void* values) const;

  std::shared_ptr<State> state_;
};

}  // namespace weft::kernels::cuda::cudnn
