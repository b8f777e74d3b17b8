#include "kernels/cuda/cudnn/library.h"

#include <cstdlib>
#include <map>

#include "kernels/cuda/cudnn/engine.h"
#include "kernels/cuda/cudnn/rehearsal.h"
#include "kernels/cuda/libraries.h"
#include "layouts/text.h"

namespace weft::kernels::cuda {
namespace {

using namespace cudnn;

bool is_turned_off() {
  const char* setting = std::getenv("WEFT_CUDNN");
  return setting != nullptr && std::string_view(setting) == "0";
}

// w, as cuDNN orders it: [f, window rows, window cols, c].
View filters_first(const View& w) {
  const auto reordered = [](const Extents& e) { return Extents{e[3], e[0], e[1], e[2]}; };
  return {w.buffer, w.type, w.offset, reordered(w.extents), reordered(w.strides)};
}

}  // namespace

class Cudnn::Session {
 public:
  Session() {
    cudnnHandle_t handle = nullptr;
    api_.check(api_.create(&handle), "starting");
    handle_ = {handle, api_.destroy};
  }

  // Leaves out the gradients of attention for which cudnn-frontend needs workarounds: on Blackwell,
  // for determinism, and up to version 9.15.0, for a last tile of keys that is not full.
  bool is_sound(const Call& call, int architecture) const {
    const auto* attention = std::get_if<Attention>(&call.kernel);
    return attention == nullptr || !attention->gradient ||
           (architecture < 100 && (api_.version() > 91500 || call.inputs[1].extents[2] % 128 == 0));
  }

  // With `adds`, a filter gradient joins that of the pieces before.
  void plan_piece(Plan& plan, Call piece, bool adds) {
    Scratch scratch(piece);
    const CudnnScratch room = cudnn_scratch(piece, scratch);
    const std::string name = name_of_piece(piece, plan.tf32);
    const Demands demands = demands_of(piece, plan.tf32);
    const auto run = [&](const Graph& graph) {
      auto engine = engines_.find(name);
      if (engine == engines_.end()) {
        engine = engines_.emplace(name, choose_engine(graph, handle_.get(), demands)).first;
      }
      plan_launch(plan, graph, engine->second, room.workspace);
    };
    const auto* convolution = std::get_if<Convolution>(&piece.kernel);
    if (convolution == nullptr) return run(attention_graph(api_, piece, room.delta));

    const View w = filters_first(convolution_views(piece)[1]);
    if (convolution->pass != Convolution::Pass::filter_gradient) {
      plan_epilogue(plan, w, {.output = room.filters});
      return run(convolution_graph(api_, piece, room.filters));
    }
    for (size_t i = 0; i < room.widened.size(); ++i) {
      plan_epilogue(plan, piece.inputs[i], {.output = room.widened[i]});
      piece.inputs[i] = room.widened[i];
    }
    run(convolution_graph(api_, piece, room.filters));
    plan_epilogue(plan, room.filters,
                  {.output = w, .addend = adds ? std::optional(w) : std::nullopt});
  }

 private:
  // All is made ready here, so that a launch in a capture only queues kernels.
  void plan_launch(Plan& plan, const Graph& graph, const Descriptor& engine,
                   const View& workspace) {
    const auto arguments = std::make_shared<std::vector<Graph::Argument>>(graph.arguments);
    std::vector<int64_t> ids;
    std::vector<void*> addresses;
    for (Graph::Argument& argument : *arguments) {
      ids.push_back(argument.id);
      addresses.push_back(argument.view ? static_cast<void*>(plan.address(*argument.view))
                                        : argument.scalar.data());
    }
    Descriptor pack(api_, CUDNN_BACKEND_VARIANT_PACK_DESCRIPTOR);
    pack.set(CUDNN_ATTR_VARIANT_PACK_UNIQUE_IDS, ids)
        .set(CUDNN_ATTR_VARIANT_PACK_DATA_POINTERS, addresses)
        .set(CUDNN_ATTR_VARIANT_PACK_WORKSPACE, static_cast<void*>(plan.address(workspace)))
        .finalize("binding a graph's tensors");
    // The pack points into `arguments`.
    plan.launches.emplace_back([this, engine, pack, arguments](cudaStream_t stream) {
      api_.check(api_.set_stream(handle_.get(), stream), "choosing a stream");
      api_.check(api_.execute(handle_.get(), engine.raw(), pack.raw()), "launching a graph");
    });
  }

  const Api api_;
  std::shared_ptr<cudnnContext> handle_;
  std::map<std::string, Descriptor> engines_;  // The layers of a model share them.
};

bool Cudnn::try_plan(Plan& plan, const Call& call, const CallPlanner& plain) {
  const std::optional<Cut> cut = offer_of(call);
  if (!cut || is_turned_off()) return false;
  Verdicts& verdicts = plan.libraries.verdicts;
  const bool started = verdicts.passes("cuDNN", [&] {
    try {
      session_ = std::make_shared<Session>();
    } catch (const Error& error) {
      fail("{}. Install cuDNN 9, or set WEFT_CUDNN=0 to do without it", error.what());
    }
  });
  if (!started || !session_->is_sound(call, architecture_)) return false;

  const CallPlanner fast = [&](Plan& on, const Call& piece) {
    session_->plan_piece(on, piece, false);
  };
  Plan pieces{plan.libraries, plan.buffers, plan.tf32};
  const Extents& all = call.inputs[0].extents;
  for (int64_t batch = 0; batch < all[0]; batch += cut->batch) {
    int64_t head = 0;
    do {
      const Call piece = piece_of(call, *cut, batch, head);
      if (!rehearse(plan, piece, fast, plain)) return false;
      session_->plan_piece(pieces, piece, batch > 0);
      head += cut->heads;
    } while (head > 0 && head < all[1]);
  }
  plan.launches.insert(plan.launches.end(), pieces.launches.begin(), pieces.launches.end());
  return true;
}

std::string cudnn_version() {
  try {
    return is_turned_off() ? "no cuDNN" : Api().name();
  } catch (const Error&) {
    return "no cuDNN";
  }
}

}  // namespace weft::kernels::cuda
