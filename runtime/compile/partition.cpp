// Walks the graph for one rank. Each op is laid out by the rules, its operands are brought into the
// layouts that this needs, and its kernels are emitted for the boxes that the rank then holds.
#include <algorithm>

#include "runtime/compile/emitter.h"
#include "runtime/compile/rewrites.h"
#include "runtime/ops/sources.h"
#include "runtime/ops/view.h"

namespace weft {
namespace {

using Role = Op::Role;

struct Copy {
  Need need;
  Local local;
  int layer_visit =
      -1;  // A gathered copy serves one layer of one pass, and is then gathered again.
};

struct Value {
  Copy home;  // As it was computed, or as partial results were reduced to.
  Combine combine = Combine::sum;
  std::vector<Copy> others;
};

bool is_product(const Item& item) {
  const auto* call = std::get_if<kernels::Call>(&item.work);
  return call != nullptr && (std::holds_alternative<kernels::Gemm>(call->kernel) ||
                             std::holds_alternative<kernels::Convolution>(call->kernel) ||
                             std::holds_alternative<kernels::Attention>(call->kernel));
}

class Partitioner {
 public:
  Partitioner(const Graph& graph, const Target& target, const StateLayout& state,
              Compiled& compiled)
      : graph_(graph),
        target_(target),
        mesh_(target.rules.mesh()),
        place_(mesh_.coordinates(target.rank)),
        state_(state),
        compiled_(compiled),
        values_(graph.tensor_count()),
        is_source_(graph.tensor_count()) {}

  Draft run() && {
    const std::vector<Graph::Turn> turns = graph_.turns();
    const std::vector<bool> live = find_live(turns);
    for (const Graph::Turn& turn : turns) {
      const GraphNode& node = *turn.node;
      const Role role = node.op->role;
      const bool from_sources =
          std::ranges::all_of(node.inputs, [&](int id) { return is_source_[id]; });
      if (role != Role::compute && role != Role::state &&
          (role == Role::view ? is_source_[node.inputs[0]] : from_sources)) {
        for (int id : node.outputs) is_source_[id] = true;
      } else if (role == Role::state) {
        bind_state(node);
      } else if (role != Role::view &&
                 std::ranges::any_of(node.outputs, [&](int id) { return live[id]; })) {
        mark(turn);
        lower(node);
      }
    }
    finish();
    return std::move(draft_);
  }

 private:
  std::vector<bool> find_live(const std::vector<Graph::Turn>& turns) const {
    std::vector<bool> live(graph_.tensor_count());
    for (const auto& output : graph_.outputs()) live[output.second.id()] = true;
    for (const Graph::Stored& stored : graph_.stored()) live[stored.current.id()] = true;
    for (auto turn = turns.rbegin(); turn != turns.rend(); ++turn) {
      const GraphNode* node = turn->node;
      if (std::ranges::none_of(node->outputs, [&](int id) { return live[id]; })) continue;
      const size_t read = node->op->role == Role::view ? 1 : node->inputs.size();
      for (size_t i = 0; i < read; ++i) live[node->inputs[i]] = true;
    }
    return live;
  }

  const Shape& shape_of(int id) const { return graph_.tensor(id).shape; }
  Emitter emitter(Placement op = {}) { return {draft_, marks_, target_, std::move(op)}; }
  static std::string origin_of(const GraphNode& node) {
    return node.scope->path.empty() ? node.op->name : node.scope->path + "/" + node.op->name;
  }

  void bind_state(const GraphNode& node) {
    const StateLayout::Entry& entry = state_.at(node.op->name);
    const int id = node.outputs[0];
    const Box& box = entry.stored.box;
    values_[id].home = {
        {entry.layout},
        {&shape_of(id), box,
         emitter().buffer(Region::state, entry.stored.type, extents_of(box), entry.stored.offset)}};
  }

  void mark(const Graph::Turn& turn) {
    const GraphNode& node = *turn.node;
    delivering_ = dynamic_cast<const DeliverOp*>(node.op.get()) != nullptr;
    const bool new_layer =
        turn.phase != Phase::update && !delivering_ && node.scope->layer != layer_;
    if (new_layer) layer_ = node.scope->layer;
    if (new_layer || turn.pass != marks_.pass) ++marks_.layer_visit;
    marks_.origin = delivering_ ? node.op->name : origin_of(node);
    marks_.phase = turn.phase;
    marks_.pass = turn.pass;
    made_.clear();
  }

  // The axes along which the operands of an addition stay partial. Scalars are cheaper to make
  // partial than to reduce one by one.
  AxisSet passing_axes(const GraphNode& node) const {
    AxisSet all = ~AxisSet{0};
    AxisSet any = 0;
    for (int id : node.inputs) {
      while (graph_.producer(id).op->role == Role::view) id = graph_.producer(id).inputs[0];
      const Value& value = values_[id];
      const AxisSet partial = value.combine == Combine::sum ? value.home.need.layout.partial : 0;
      if (partial != value.home.need.layout.partial) return 0;
      all &= partial;
      any |= partial;
    }
    return node.op->sharding.dims.rank() == 0 ? any : all;
  }

  void lower(const GraphNode& node) {
    const Sharding& sharding = node.op->sharding;
    const AxisSet passing = sharding.adds ? passing_axes(node) : 0;
    Layout layout = target_.rules.apply(sharding.dims, node.scope->path, passing);
    layout.partial = passing;

    Emitter out = emitter({&sharding.dims, layout});
    for (size_t i = 0; i < node.inputs.size(); ++i) {
      const int id = node.inputs[i];
      out.inputs.push_back(fetch(id, operand_need(sharding, layout, i, shape_of(id))));
    }
    for (int id : node.outputs) {
      Value& value = values_[id];
      value.combine = sharding.combine;
      value.home.need = {result_layout(sharding, layout, shape_of(id))};
      const DType type = value.home.need.layout.partial != 0 ? DType::f32 : graph_.tensor(id).type;
      const Box box = value.home.need.box(shape_of(id), mesh_, place_);
      out.outputs.push_back({&shape_of(id), box, out.temporary(type, extents_of(box))});
    }
    const auto first = static_cast<ptrdiff_t>(draft_.items.size());
    marks_.early = graph_.tensor(node.outputs[0]).variable >= 0 &&
                   draft_.buffers[out.inputs[0].view.buffer].region == Region::state;
    node.op->lower(out);
    marks_.early = false;
    for (size_t i = 0; i < node.outputs.size(); ++i) {
      values_[node.outputs[i]].home.local = std::move(out.outputs[i]);
    }
    if (std::any_of(draft_.items.begin() + first, draft_.items.end(), is_product)) {
      note_product(node, layout);
    }
  }

  void note_product(const GraphNode& node, const Layout& layout) {
    // The classifier is the one op of the first forward pass that runs in the backward pass.
    if (node.pass > (node.op->name == "classifier" ? 1 : 0)) return;
    const int id = node.outputs[0];
    compiled_.products.push_back({marks_.origin, graph_.tensor(id), values_[id].home.need.layout});
    const AxisSet idle = mesh_.real_axes() & ~layout.used_axes();
    if (idle != 0) compiled_.duplicates.push_back({marks_.origin, idle});
  }

  // Gives `through` the need or the box that a view's operand must meet, and undoes the reordering
  // on what it returns.
  template <class Through>
  Local see_through(int id, Through through) {
    const GraphNode& node = graph_.producer(id);
    const Local inner = through(node.inputs[0], node.op->view_order);
    Local local = inner;
    local.shape = &shape_of(id);
    for (int d = 0; d < local.view.rank(); ++d) {
      const int from = node.op->view_order[d];
      local.box[d] = inner.box[from];
      local.view.extents[d] = inner.view.extents[from];
      local.view.strides[d] = inner.view.strides[from];
    }
    return local;
  }

  Local fetch(int id, const Need& need) {
    if (is_source_[id] && need.layout.partial == 0)
      return make(id, need.box(shape_of(id), mesh_, place_));
    if (is_source_[id]) {  // A scalar that joins a partial sum.
      const Layout whole;
      Emitter out = emitter();
      return emit_transfer(out, {mesh_, target_.rank, whole, {.after = need}}, make(id, {}));
    }
    if (graph_.producer(id).op->role == Role::view) {
      return see_through(id, [&](int operand, const std::vector<int>& order) {
        Need inner = need;
        for (size_t d = 0; d < order.size(); ++d)
          inner.layout.splits[order[d]] = need.layout.splits[d];
        for (Need::Halo& halo : inner.halos) halo.dim = order[halo.dim];
        return fetch(operand, inner);
      });
    }
    Value& value = values_[id];
    if (value.home.need == need) return value.home.local;
    std::erase_if(value.others, [&](const Copy& copy) {
      return copy.layer_visit >= 0 && copy.layer_visit != marks_.layer_visit;
    });
    const auto found = std::ranges::find(value.others, need, &Copy::need);
    if (found != value.others.end()) return found->local;
    return value.others.emplace_back(redistribute(id, need)).local;
  }

  Copy redistribute(int id, const Need& need) {
    Value& value = values_[id];
    const TensorInfo& info = graph_.tensor(id);
    const std::string name = delivering_ || finishing_ ? marks_.origin
                             : info.variable >= 0 ? graph_.stored()[info.variable].variable.name
                                                  : origin_of(graph_.producer(id));
    Emitter out = emitter();
    Copy copy = value.home;
    bool first = true;
    const std::vector<Move> moves = plan_moves(info.shape, mesh_, copy.need.layout, need);
    for (const Move& move : moves) {
      const Layout from = copy.need.layout;
      const bool early =
          first && is_prepared_early(id) && move.collective == CollectiveKind::all_gather;
      const bool deferred = delivering_ && &move == &moves.back();
      copy.local = emit_transfer(
          out, {mesh_, target_.rank, from, move, value.combine, name, early, deferred}, copy.local);
      copy.need = move.after;
      first = first && !move.collective;
      if (move.collective == CollectiveKind::all_gather) copy.layer_visit = marks_.layer_visit;
      if ((from.partial & ~copy.need.layout.partial) == 0) continue;
      if (copy.need.layout.partial == 0 && copy.local.view.type != info.type) {
        const kernels::View narrower = out.temporary(info.type, copy.local.view.extents);
        out.copy(copy.local.view, narrower);
        copy.local.view = narrower;
      }
      value.home = copy;
    }
    copy.need = need;
    return copy;
  }

  // A variable, or a cast of it that took no collective.
  bool is_prepared_early(int id) const {
    if (graph_.tensor(id).variable < 0) return false;
    const GraphNode& node = graph_.producer(id);
    return node.inputs.empty() || values_[node.inputs[0]].home.need == values_[id].home.need;
  }

  // Makes a box of a source, on behalf of the op being lowered.
  Local make(int id, const Box& box) {
    const GraphNode& node = graph_.producer(id);
    if (node.op->role == Role::view) {
      return see_through(id, [&](int operand, const std::vector<int>& order) {
        Box inner = box;
        for (size_t d = 0; d < order.size(); ++d) inner[order[d]] = box[d];
        return make(operand, inner);
      });
    }
    if (node.op->role == Role::input) return {&shape_of(id), box, feed(id, box)};
    for (const auto& [made_id, local] : made_) {
      if (made_id == id && local.box == box) return local;
    }
    Emitter out = emitter();
    for (int operand : node.inputs) {
      Box part;
      for (const Dim& dim : shape_of(operand)) part.push_back(box[shape_of(id).find(dim.name)]);
      out.inputs.push_back(make(operand, part));
    }
    for (int result : node.outputs) {
      out.outputs.push_back(
          {&shape_of(result), box, out.temporary(graph_.tensor(result).type, extents_of(box))});
      made_.emplace_back(result, out.outputs.back());
    }
    node.op->lower(out);
    return out.outputs[id - node.outputs[0]];
  }

  kernels::View feed(int id, const Box& box) {
    const auto& op = static_cast<const InputOp&>(*graph_.producer(id).op);
    const Feed wanted{op.name, op.numbering.whole(), graph_.tensor(id).type,
                      op.numbering.in_whole(box), input_bytes_};
    for (size_t i = 0; i < compiled_.feeds.size(); ++i) {
      const Feed& other = compiled_.feeds[i];
      if (other.name != wanted.name) continue;
      if (other.shape.sizes() != wanted.shape.sizes() || other.type != wanted.type) {
        refuse("the input '{}' is declared twice, as {} and as {}", op.name, to_string(other.shape),
               to_string(wanted.shape));
      }
      if (other.box == wanted.box) return feed_views_[i];
    }
    compiled_.feeds.push_back(wanted);
    feed_views_.push_back(
        emitter().buffer(Region::input, wanted.type, extents_of(box), input_bytes_));
    input_bytes_ += aligned(volume(box) * size_of(wanted.type));
    return feed_views_.back();
  }

  // Outputs and new values of variables are written last, so every op reads the old state.
  void finish() {
    delivering_ = false;
    finishing_ = true;
    marks_.phase = Phase::update;
    ++marks_.pass;
    ++marks_.layer_visit;
    Emitter out = emitter();
    int64_t output_bytes = 0;
    for (const auto& [name, tensor] : graph_.outputs()) {
      marks_.origin = name;
      const Shape& shape = tensor.shape();
      compiled_.fetches.push_back({name, shape, output_bytes});
      const kernels::View value = fetch(tensor.id(), {Layout::replicated(shape)}).view;
      out.copy(value, out.buffer(Region::output, DType::f32, shape.sizes(), output_bytes));
      output_bytes += aligned(shape.elements() * size_of(DType::f32));
    }
    std::vector<std::pair<const Graph::Stored*, kernels::View>> assignments;
    for (const Graph::Stored& stored : graph_.stored()) {
      if (stored.current.id() == stored.initial.id()) continue;
      marks_.origin = stored.variable.name;
      made_.clear();
      kernels::View value = fetch(stored.current.id(), values_[stored.initial.id()].home.need).view;
      if (value == values_[stored.initial.id()].home.local.view) continue;  // Changed in place.
      if (draft_.buffers[value.buffer].region == Region::state) {
        const kernels::View saved = out.temporary(value.type, value.extents);
        out.copy(value, saved);
        value = saved;
      }
      assignments.emplace_back(&stored, value);
    }
    for (const auto& [stored, value] : assignments) {
      marks_.origin = stored->variable.name;
      out.copy(value, values_[stored->initial.id()].home.local.view);
    }
  }

  const Graph& graph_;
  const Target& target_;
  const Mesh& mesh_;
  Coordinates place_;
  const StateLayout& state_;
  Compiled& compiled_;

  Draft draft_;
  Item marks_;
  std::string layer_;
  bool delivering_ = false;
  bool finishing_ = false;
  std::vector<Value> values_;
  std::vector<bool> is_source_;
  std::vector<std::pair<int, Local>> made_;  // The sources made for the current op.
  std::vector<kernels::View> feed_views_;
  int64_t input_bytes_ = 0;
};

}  // namespace

Draft partition(const Graph& graph, const Target& target, const StateLayout& state,
                Compiled& compiled) {
  return Partitioner(graph, target, state, compiled).run();
}

}  // namespace weft
