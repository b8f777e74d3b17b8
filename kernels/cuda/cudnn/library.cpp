#include "kernels/cuda/cudnn/library.h"

#include <cstdlib>
#include <map>

#include "kernels/cuda/cudnn/engine.h"
#include "kernels/cuda/cudnn/rehearsal.h"
#include "kernels/cuda/libraries.h"
#include "kernels/cuda/steps/offers.h"
#include "layouts/messages.h"

namespace weft::kernels::cuda {
namespace {

using namespace cudnn;

bool is_turned_off() {
  const char* setting = std::getenv("WEFT_CUDNN");
  return setting != nullptr && std::string_view(setting) == "0";
}

}  // namespace

class Cudnn::Session {
 public:
  Session() {
    cudnnHandle_t handle = nullptr;
    api_.check(api_.create(&handle), "starting");
    handle_ = {handle, api_.destroy};
  }

  // Leaves out the attention that cudnn-frontend refuses or needs workarounds for: all of it in
  // 9.10.0 and 9.10.1, which have known bugs; the gradient on Blackwell, for determinism; and up to
  // version 9.15.0 the gradient with a last tile of keys that is not full.
  bool is_sound(const Call& call, int architecture) const {
    const auto* attention = std::get_if<Attention>(&call.kernel);
    if (attention == nullptr) return true;
    const size_t version = api_.version();
    if (version == 91000 || version == 91001) return false;
    return attention->pass == Attention::Pass::forward ||
           (architecture < 100 && (version > 91500 || call.inputs[1].extents[2] % 128 == 0));
  }

  // The steps around this one fill and empty the piece's scratch.
  void prepare_piece(LaunchList& list, Call piece) {
    Scratch scratch(piece);
    const CudnnScratch room = cudnn_scratch(piece, scratch);
    const std::string name = name_of_piece(piece, list.tf32);
    const Demands demands = demands_of(piece, list.tf32);
    std::ranges::copy(room.widened, piece.inputs.begin());
    const Graph graph = std::holds_alternative<Attention>(piece.kernel)
                            ? attention_graph(api_, piece, room)
                            : convolution_graph(api_, piece, room.filters);
    auto engine = engines_.find(name);
    if (engine == engines_.end()) {
      engine = engines_.emplace(name, choose_engine(graph, handle_.get(), demands)).first;
    }
    prepare_launch(list, graph, engine->second, room.workspace);
  }

 private:
  // All is made ready here, so that a launch in a capture only queues kernels.
  void prepare_launch(LaunchList& list, const Graph& graph, const Descriptor& engine,
                      const View& workspace) {
    const auto arguments = std::make_shared<std::vector<Graph::Argument>>(graph.arguments);
    std::vector<int64_t> ids;
    std::vector<void*> addresses;
    for (Graph::Argument& argument : *arguments) {
      ids.push_back(argument.id);
      addresses.push_back(argument.view ? static_cast<void*>(list.address(*argument.view))
                                        : argument.scalar.data());
    }
    Descriptor pack(api_, CUDNN_BACKEND_VARIANT_PACK_DESCRIPTOR);
    pack.set(CUDNN_ATTR_VARIANT_PACK_UNIQUE_IDS, ids)
        .set(CUDNN_ATTR_VARIANT_PACK_DATA_POINTERS, addresses)
        .set(CUDNN_ATTR_VARIANT_PACK_WORKSPACE, static_cast<void*>(list.address(workspace)))
        .finalize("binding a graph's tensors");
    // The pack points into `arguments`.
    list.launches.emplace_back([this, engine, pack, arguments](cudaStream_t stream) {
      api_.check(api_.set_stream(handle_.get(), stream), "choosing a stream");
      api_.check(api_.execute(handle_.get(), engine.raw(), pack.raw()), "launching a graph");
    });
  }

  const Api api_;
  std::shared_ptr<cudnnContext> handle_;
  std::map<std::string, Descriptor> engines_;  // The layers of a model share them.
};

bool Cudnn::takes(const LaunchList& list, const Call& call) {
  const std::optional<Cut> cut = offer_of(call);
  if (!cut || is_turned_off()) return false;
  Verdicts& verdicts = list.libraries.verdicts;
  const bool started = verdicts.passes("cuDNN", [&] {
    try {
      session_ = std::make_shared<Session>();
    } catch (const Error& error) {
      fail("{}. Install cuDNN 9, or set WEFT_CUDNN=0 to do without it", error.what());
    }
  });
  return started && session_->is_sound(call, architecture_) &&
         std::ranges::all_of(pieces_of(call, *cut),
                             [&](const Call& piece) { return rehearse(list, piece); });
}

void Cudnn::prepare_piece(LaunchList& list, const Call& piece) {
  session_->prepare_piece(list, piece);
}

std::string cudnn_version() {
  try {
    return is_turned_off() ? "no cuDNN" : Api().name();
  } catch (const Error&) {
    return "no cuDNN";
  }
}

}  // namespace weft::kernels::cuda
