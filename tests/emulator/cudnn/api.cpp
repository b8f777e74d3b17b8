// The stand-in for cuDNN's graph API. Its heuristics name the engines that weft must pass over
// before the one that it should take. WEFT_EMULATOR_CUDNN makes it fail, as docs/gpus.md lists.

#include <dlfcn.h>

#include <algorithm>
#include <cstring>

#include "tests/emulator/cudnn/operations.h"
#include "tests/emulator/streams.h"

using namespace weft::emulator;
using cudnn::Node;

struct cudnnContext {
  cudaStream_t stream = nullptr;
};

namespace {

enum class Engine : uint8_t { atomic, greedy, unsupported, tensor_cores, plain, count };

constexpr int64_t kWorkspaceBytes = 1 << 16;

bool plays(const char* role) { return setting("WEFT_EMULATOR_CUDNN") == role; }

cudnnStatus_t invalid(const char* problem) {
  return reject(CUDNN_STATUS_BAD_PARAM, std::string("cuDNN: ") + problem);
}

Node& node(cudnnBackendDescriptor_t descriptor) { return *static_cast<Node*>(descriptor); }

size_t bytes_of(cudnnBackendAttributeType_t type) {
  if (type == CUDNN_TYPE_BOOLEAN) return sizeof(bool);
  return type == CUDNN_TYPE_INT64 || type == CUDNN_TYPE_VOID_PTR || type == CUDNN_TYPE_HANDLE ? 8
                                                                                              : 4;
}

// Of a plan, a configuration or an engine.
const Node& engine_of(const Node& n) {
  if (n.has(CUDNN_ATTR_EXECUTION_PLAN_ENGINE_CONFIG)) {
    return n[CUDNN_ATTR_EXECUTION_PLAN_ENGINE_CONFIG][CUDNN_ATTR_ENGINECFG_ENGINE];
  }
  return n.has(CUDNN_ATTR_ENGINECFG_ENGINE) ? n[CUDNN_ATTR_ENGINECFG_ENGINE] : n;
}
Engine kind_of(const Node& n) { return engine_of(n).get<Engine>(CUDNN_ATTR_ENGINE_GLOBAL_INDEX); }

// The scalars of a graph, which cuDNN reads during the call.
void read_scalars(const Node& n, cudnn::Execution& execution) {
  for (const auto& [name, parts] : n.parts) {
    for (const Node& part : parts) read_scalars(part, execution);
  }
  if (!n.has(CUDNN_ATTR_TENSOR_IS_BY_VALUE) || !n.get<bool>(CUDNN_ATTR_TENSOR_IS_BY_VALUE)) return;
  const auto id = n.get<int64_t>(CUDNN_ATTR_TENSOR_UNIQUE_ID);
  const void* at = execution.addresses.at(id);
  execution.scalars[id] = n.get<cudnnDataType_t>(CUDNN_ATTR_TENSOR_DATA_TYPE) == CUDNN_DATA_INT32
                              ? static_cast<float>(*static_cast<const int32_t*>(at))
                              : *static_cast<const float*>(at);
}

}  // namespace

// The linker sends the module's calls of dlopen here, so that it finds cuDNN in itself.
extern "C" void* __real_dlopen(const char* file, int flags);
extern "C" void* __wrap_dlopen(const char* file, int flags) {
  if (!std::string_view(file).starts_with("libcudnn.so")) return __real_dlopen(file, flags);
  if (plays("absent")) return __real_dlopen("/dev/null/libcudnn.so.9", flags);
  Dl_info self{};
  if (dladdr(&kWorkspaceBytes, &self) == 0) fault("cannot find its own library");
  return __real_dlopen(self.dli_fname, flags);
}

size_t cudnnGetVersion() { return plays("old") ? 90100 : plays("9.10.1") ? 91001 : CUDNN_VERSION; }
const char* cudnnGetErrorString(cudnnStatus_t /*status*/) {
  return "the emulator turned the call down";
}
void cudnnGetLastErrorString(char* message, size_t /*bytes*/) { *message = 0; }

cudnnStatus_t cudnnCreate(cudnnHandle_t* handle) {
  const ApiCall call;
  if (breaks_capture("cudnnCreate")) return CUDNN_STATUS_EXECUTION_FAILED;
  machine().touch();
  *handle = new cudnnContext;
  return CUDNN_STATUS_SUCCESS;
}
cudnnStatus_t cudnnDestroy(cudnnHandle_t handle) { return delete handle, CUDNN_STATUS_SUCCESS; }
cudnnStatus_t cudnnSetStream(cudnnHandle_t handle, cudaStream_t stream) {
  return handle->stream = stream, CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnBackendCreateDescriptor(cudnnBackendDescriptorType_t type,
                                           cudnnBackendDescriptor_t* descriptor) {
  return *descriptor = new Node{type}, CUDNN_STATUS_SUCCESS;
}
cudnnStatus_t cudnnBackendDestroyDescriptor(cudnnBackendDescriptor_t descriptor) {
  return delete &node(descriptor), CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnBackendSetAttribute(cudnnBackendDescriptor_t descriptor,
                                       cudnnBackendAttributeName_t name,
                                       cudnnBackendAttributeType_t type, int64_t count,
                                       const void* values) {
  Node& n = node(descriptor);
  if (n.finalized) return invalid("an attribute is set after its descriptor was finalized");
  if (type != CUDNN_TYPE_BACKEND_DESCRIPTOR) {
    const char* bytes = static_cast<const char*>(values);
    n.values[name].assign(bytes, bytes + count * bytes_of(type));
    return CUDNN_STATUS_SUCCESS;
  }
  for (int64_t i = 0; i < count; ++i) {
    const Node& part = node(static_cast<const cudnnBackendDescriptor_t*>(values)[i]);
    if (!part.finalized) return invalid("an attribute names a descriptor that is not finalized");
    n.parts[name].push_back(part);
  }
  return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnBackendFinalize(cudnnBackendDescriptor_t descriptor) {
  const ApiCall call;
  Node& n = node(descriptor);
  if (n.type == CUDNN_BACKEND_EXECUTION_PLAN_DESCRIPTOR) {
    if (breaks_capture("building a cuDNN plan")) return CUDNN_STATUS_EXECUTION_FAILED;
    if (kind_of(n) == Engine::unsupported || plays("refuses")) return CUDNN_STATUS_NOT_SUPPORTED;
  }
  n.finalized = true;
  return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnBackendGetAttribute(cudnnBackendDescriptor_t descriptor,
                                       cudnnBackendAttributeName_t name,
                                       cudnnBackendAttributeType_t /*type*/, int64_t at_most,
                                       int64_t* count, void* values) {
  const Node& n = node(descriptor);
  if (!n.finalized) return invalid("an attribute is read before its descriptor was finalized");
  const auto* descriptors = static_cast<cudnnBackendDescriptor_t*>(values);
  auto* note = static_cast<cudnnBackendNumericalNote_t*>(values);
  *count = 1;
  if (name == CUDNN_ATTR_ENGINEHEUR_RESULTS) {
    *count = static_cast<int64_t>(Engine::count);
    for (int64_t i = 0; i < std::min(at_most, *count); ++i) {
      Node engine{CUDNN_BACKEND_ENGINE_DESCRIPTOR, true};
      engine.values[CUDNN_ATTR_ENGINE_GLOBAL_INDEX] = {static_cast<char>(i)};
      engine.parts[CUDNN_ATTR_ENGINE_OPERATION_GRAPH] = {n[CUDNN_ATTR_ENGINEHEUR_OPERATION_GRAPH]};
      node(descriptors[i]).parts[CUDNN_ATTR_ENGINECFG_ENGINE] = {engine};
      node(descriptors[i]).finalized = true;
    }
  } else if (name == CUDNN_ATTR_ENGINECFG_ENGINE) {
    node(descriptors[0]) = engine_of(n);
  } else if (name == CUDNN_ATTR_ENGINE_NUMERICAL_NOTE) {
    const bool atomic = kind_of(n) == Engine::atomic;
    *note = atomic ? CUDNN_NUMERICAL_NOTE_NONDETERMINISTIC : CUDNN_NUMERICAL_NOTE_TENSOR_CORE;
    *count = atomic || (kind_of(n) == Engine::tensor_cores && !plays("tf32")) ? 1 : 0;
  } else if (name == CUDNN_ATTR_ENGINECFG_WORKSPACE_SIZE ||
             name == CUDNN_ATTR_EXECUTION_PLAN_WORKSPACE_SIZE) {
    *static_cast<int64_t*>(values) =
        kind_of(n) == Engine::greedy || plays("greedy") ? int64_t{1} << 40 : kWorkspaceBytes;
  } else {
    return invalid("an attribute is not emulated");
  }
  return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnBackendExecute(cudnnHandle_t handle, cudnnBackendDescriptor_t plan,
                                  cudnnBackendDescriptor_t variant_pack) {
  const ApiCall call;
  const Node& pack = node(variant_pack);
  if (plays("fails")) return CUDNN_STATUS_EXECUTION_FAILED;
  if (!node(plan).finalized || !pack.finalized) return invalid("a plan or pack is not finalized");
  const Engine kind = kind_of(node(plan));
  if (kind < Engine::tensor_cores) return invalid("this engine should have been passed over");
  void* workspace = pack.get<void*>(CUDNN_ATTR_VARIANT_PACK_WORKSPACE);
  if (!machine().is_device(workspace, kWorkspaceBytes))
    return invalid("the workspace is too small");

  cudnn::Execution execution{.tf32 = kind == Engine::tensor_cores};
  if (plays("wrong")) execution.error = 0.1F;
  if (plays("unsteady"))
    execution.error = std::uniform_real_distribution(0.F, 0.01F)(machine().random);
  const auto ids = pack.list<int64_t>(CUDNN_ATTR_VARIANT_PACK_UNIQUE_IDS);
  const auto addresses = pack.list<void*>(CUDNN_ATTR_VARIANT_PACK_DATA_POINTERS);
  for (size_t i = 0; i < ids.size(); ++i) execution.addresses[ids[i]] = addresses.at(i);
  const Node& graph = engine_of(node(plan))[CUDNN_ATTR_ENGINE_OPERATION_GRAPH];
  read_scalars(graph, execution);
  // Of weft's graphs, only attention's have scalars.
  if (plays("9.10.1") && !execution.scalars.empty())
    fault("cuDNN 9.10.1 has known bugs in attention");
  execution.skips_zeros = plays("lazy");

  const auto work = [=, dirty = plays("dirty"),
                     operations = graph.parts.at(CUDNN_ATTR_OPERATIONGRAPH_OPS)] {
    machine().unlock_memory();
    ++machine().counters.kernels;
    cudnn::Execution now = execution;
    if (dirty) now.error = *static_cast<const float*>(workspace);  // It counts on a zero there.
    std::memset(workspace, kPoison, kWorkspaceBytes);
    cudnn::execute(operations, now);
    return true;
  };
  return enqueue_launch(handle->stream, work) == cudaSuccess ? CUDNN_STATUS_SUCCESS
                                                             : CUDNN_STATUS_EXECUTION_FAILED;
}
