#include "kernels/cuda/cudnn/api.h"

#include <dlfcn.h>

#include <algorithm>
#include <array>

#include "layouts/messages.h"
#include "layouts/status.h"

namespace weft::kernels::cuda::cudnn {
namespace {

// Before it, attention's masks need other graphs.
constexpr size_t kOldestVersion = 91000;

std::vector<cudnnBackendDescriptor_t> raw_of(const std::vector<Descriptor>& descriptors) {
  std::vector<cudnnBackendDescriptor_t> raw(descriptors.size());
  std::ranges::transform(descriptors, raw.begin(), &Descriptor::raw);
  return raw;
}

}  // namespace

Api::Api() {
  const char* library = "libcudnn.so.9";
  void* loaded = dlopen(library, RTLD_NOW | RTLD_LOCAL);
  if (loaded == nullptr) fail("{}", dlerror());
  const auto find = [&]<class Function>(Function& function, const char* symbol) {
    function = reinterpret_cast<Function>(dlsym(loaded, symbol));
    if (function == nullptr) fail("{} has no {}", library, symbol);
  };
  find(version, "cudnnGetVersion");
  if (version() < kOldestVersion) fail("{} is {}, and weft needs 9.10 or later", library, name());
  find(error_string, "cudnnGetErrorString");
  find(last_error, "cudnnGetLastErrorString");
  find(create, "cudnnCreate");
  find(destroy, "cudnnDestroy");
  find(set_stream, "cudnnSetStream");
  find(create_descriptor, "cudnnBackendCreateDescriptor");
  find(destroy_descriptor, "cudnnBackendDestroyDescriptor");
  find(set_attribute, "cudnnBackendSetAttribute");
  find(get_attribute, "cudnnBackendGetAttribute");
  find(finalize, "cudnnBackendFinalize");
  find(execute, "cudnnBackendExecute");
}

void Api::check(cudnnStatus_t status, const char* doing) const {
  if (status == CUDNN_STATUS_SUCCESS) return;
  std::array<char, 512> reason{};
  last_error(reason.data(), reason.size() - 1);
  const bool is_lost = CUDNN_STATUS_CATEGORY(status) == CUDNN_STATUS_EXECUTION_FAILED;
  throw StatusError(is_lost ? lost_status() : 1,
                    fmt::format("cuDNN failed while {}: {}{}{}", doing, error_string(status),
                                reason[0] == 0 ? "" : ": ", reason.data()));
}

std::string Api::name() const {
  const size_t number = version();
  return fmt::format("cuDNN {}.{}.{}", number / 10000, number / 100 % 100, number % 100);
}

Descriptor::Descriptor(const Api& api, cudnnBackendDescriptorType_t type) {
  cudnnBackendDescriptor_t made = nullptr;
  api.check(api.create_descriptor(type, &made), "making a descriptor");
  state_ = std::make_shared<State>(State{api, {}, {made, api.destroy_descriptor}});
}

Descriptor& Descriptor::set(cudnnBackendAttributeName_t name, cudnnBackendAttributeType_t type,
                            int64_t count, const void* values) {
  const Api& api = state_->api;
  api.check(api.set_attribute(raw(), name, type, count, values), "setting an attribute");
  return *this;
}

Descriptor& Descriptor::set(cudnnBackendAttributeName_t name,
                            const std::vector<Descriptor>& parts) {
  state_->parts.insert(state_->parts.end(), parts.begin(), parts.end());
  return set(name, CUDNN_TYPE_BACKEND_DESCRIPTOR, std::ssize(parts), raw_of(parts).data());
}

Descriptor& Descriptor::finalize(const char* doing) {
  state_->api.check(state_->api.finalize(raw()), doing);
  return *this;
}

int64_t Descriptor::get(cudnnBackendAttributeName_t name, cudnnBackendAttributeType_t type,
                        int64_t at_most, void* values) const {
  const Api& api = state_->api;
  int64_t count = 0;
  api.check(api.get_attribute(raw(), name, type, at_most, &count, values), "reading an attribute");
  return values == nullptr ? count : std::min(count, at_most);
}

// cuDNN fills in descriptors that the caller has made.
std::vector<Descriptor> Descriptor::get(cudnnBackendAttributeName_t name,
                                        cudnnBackendDescriptorType_t type, int64_t at_most) const {
  if (at_most < 0) at_most = get(name, CUDNN_TYPE_BACKEND_DESCRIPTOR, 0, nullptr);
  std::vector<Descriptor> found;
  if (at_most == 0) return found;
  while (std::ssize(found) < at_most) found.emplace_back(state_->api, type);
  const int64_t count = get(name, CUDNN_TYPE_BACKEND_DESCRIPTOR, at_most, raw_of(found).data());
  found.erase(found.begin() + count, found.end());
  for (Descriptor& part : found) part.state_->parts.push_back(*this);
  return found;
}

}  // namespace weft::kernels::cuda::cudnn
