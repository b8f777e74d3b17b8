// Lowers the planner's moves. A regular collective takes equal blocks, one after the other, so
// tensors are packed into padded blocks and out of them, unless they already lie that way.
#include <algorithm>

#include "runtime/compile/emitter.h"

namespace weft {
namespace {

using kernels::Extents;
using kernels::View;

View flat(const View& view) {
  return kernels::dense_view(view.buffer, view.type, {view.elements()}, view.offset);
}

// The part of a padded view that has `extents`.
View unpadded(View view, Extents extents) {
  view.extents = std::move(extents);
  return view;
}

class Mover {
 public:
  Mover(Emitter& emitter, const Transfer& transfer, const Local& held)
      : out_(emitter),
        transfer_(transfer),
        move_(transfer.move),
        held_(held),
        place_(transfer.mesh.coordinates(transfer.rank)),
        box_(move_.after.box(*held.shape, transfer.mesh, place_)),
        first_item_(emitter.draft().items.size()) {}

  Local lower() {
    if (!move_.collective) return {held_.shape, box_, keep()};
    find_group();
    switch (*move_.collective) {
      case CollectiveKind::all_reduce: return {held_.shape, box_, all_reduce()};
      case CollectiveKind::exchange: return {held_.shape, box_, exchange()};
      default: return {held_.shape, box_, regular()};
    }
  }

 private:
  View keep() const {
    const AxisSet made_partial = move_.after.layout.partial & ~transfer_.from.partial;
    for (size_t axis = 0; axis < place_.size(); ++axis) {
      if ((made_partial & axis_bit(axis)) && place_[axis] != 0) {
        // A counter that stands still is zero everywhere.
        return {kernels::kCounter, DType::i32, 0, extents_of(box_), Extents(box_.size())};
      }
    }
    return narrow(held_.view, held_.box, box_);
  }

  void find_group() {
    std::vector<Group>& groups = out_.draft().groups;
    const Names axes = transfer_.mesh.names(move_.axes);
    group_ = std::ranges::find(groups, axes, &Group::axes) - groups.begin();
    if (group_ < static_cast<int>(groups.size())) return;
    Group group{axes, transfer_.mesh.group(transfer_.rank, move_.axes)};
    group.index = std::ranges::find(group.ranks, transfer_.rank) - group.ranks.begin();
    groups.push_back(std::move(group));
  }
  const Group& group() const { return out_.draft().groups[group_]; }

  void communicate(Part part, int64_t elements) {
    part.tensor = transfer_.tensor;
    part.elements = elements;
    const auto reduction = transfer_.combine == Combine::max   ? kernels::Reduction::max
                           : transfer_.combine == Combine::min ? kernels::Reduction::min
                                                               : kernels::Reduction::sum;
    Item& item = out_.add();
    item.work = Collective{*move_.collective, reduction, group_, {std::move(part)}};
    const bool reduces = move_.collective == CollectiveKind::all_reduce ||
                         move_.collective == CollectiveKind::reduce_scatter;
    if (transfer_.deferred && reduces) {
      const Box fullest =
          box_of(*held_.shape, transfer_.from, transfer_.mesh, Coordinates(place_.size()));
      item.deferred_bytes = volume(fullest) * size_of(DType::f32);
    }
    std::vector<Item>& items = out_.draft().items;
    for (size_t i = first_item_; transfer_.early && i < items.size(); ++i) items[i].early = true;
  }

  View all_reduce() {
    View result = out_.temporary(held_.view.type, held_.view.extents);
    communicate({flat(out_.dense(held_.view)), flat(result)}, result.elements());
    return result;
  }

  // Whether blocks of the shape `padded`, cut along `dim`, lie just as a tensor of `extents` does.
  static bool lies_in_order(const Extents& extents, const Extents& padded, int dim) {
    for (int d = 0; d < static_cast<int>(extents.size()); ++d) {
      if (d < dim ? padded[d] != 1 : d > dim && padded[d] != extents[d]) return false;
    }
    return true;
  }

  // Copies between `whole` and blocks[parts, padded...], which cut it along `dim`.
  void copy_blocks(const View& whole, int dim, const View& blocks, bool packs) {
    const int64_t size = blocks.extents[dim + 1];
    if (whole.elements() == 0) {  // It still counts as read; see drop_dead_calls.
      if (packs) out_.copy(whole, {blocks.buffer, blocks.type, 0, whole.extents, whole.strides});
      return;
    }
    const int64_t full = whole.extents[dim] / size;
    const auto copy = [&](int64_t first, int64_t count, int64_t length) {
      View part = narrow(whole, dim, {first * size, first * size + length});
      part.extents.insert(part.extents.begin(), count);
      part.strides.insert(part.strides.begin(), whole.strides[dim] * size);
      View packed = unpadded(narrow(blocks, 0, {first, first + count}), part.extents);
      packs ? out_.copy(part, packed) : out_.copy(packed, part);
    };
    copy(0, full, size);
    copy(full, 1, whole.extents[dim] - full * size);
  }

  View regular() {
    const View& source = held_.view;
    const auto parts = static_cast<int64_t>(group().ranks.size());
    const int joined = move_.joined_dim;
    const int cut = move_.cut_dim;
    const Extents extents = extents_of(box_);
    Extents padded = source.extents;
    if (joined >= 0) padded[joined] = ceil_div(extents[joined], parts);
    if (cut >= 0) padded[cut] = ceil_div(source.extents[cut], parts);
    Extents all_blocks = padded;
    all_blocks.insert(all_blocks.begin(), parts);

    View sent = source;
    const bool fills_blocks =
        cut < 0
            ? source.extents == padded
            : lies_in_order(source.extents, padded, cut) &&
                  source.elements() == kernels::dense_view(0, source.type, all_blocks).elements();
    if (!fills_blocks || !source.is_dense()) {
      sent = out_.temporary(source.type, cut < 0 ? padded : all_blocks);
      cut < 0 ? out_.copy(source, unpadded(sent, source.extents))
              : copy_blocks(source, cut, sent, true);
    }
    const View received = out_.temporary(source.type, joined < 0 ? padded : all_blocks);
    communicate({flat(sent), flat(received)}, source.elements());

    if (joined < 0) return unpadded(received, extents);
    if (lies_in_order(extents, padded, joined)) {
      return kernels::dense_view(received.buffer, received.type, extents);
    }
    View result = out_.temporary(source.type, extents);
    copy_blocks(result, joined, received, false);
    return result;
  }

  View exchange() {
    const Shape& shape = *held_.shape;
    Part part;
    std::vector<Box> outgoing;
    std::vector<Box> incoming;
    const auto note = [](int member, Box box, std::vector<PeerMessage>& messages,
                         std::vector<Box>& boxes) {
      if (volume(box) == 0) return;
      const int64_t offset = messages.empty() ? 0 : messages.back().offset + messages.back().count;
      messages.push_back({member, offset, volume(box)});
      boxes.push_back(std::move(box));
    };
    for (int member = 0; member < static_cast<int>(group().ranks.size()); ++member) {
      if (member == group().index) continue;
      const Coordinates place = transfer_.mesh.coordinates(group().ranks[member]);
      note(member, intersect(held_.box, move_.after.box(shape, transfer_.mesh, place)), part.sends,
           outgoing);
      note(member, intersect(box_of(shape, transfer_.from, transfer_.mesh, place), box_),
           part.receives, incoming);
    }
    const DType type = held_.view.type;
    const auto room = [&](const std::vector<PeerMessage>& messages) {
      return out_.temporary(
          type, {messages.empty() ? 0 : messages.back().offset + messages.back().count});
    };
    part.input = room(part.sends);
    part.output = room(part.receives);
    for (size_t i = 0; i < outgoing.size(); ++i) {
      out_.copy(narrow(held_.view, held_.box, outgoing[i]),
                kernels::dense_view(part.input.buffer, type, extents_of(outgoing[i]),
                                    part.sends[i].offset));
    }
    communicate(part, part.input.elements());

    View result = out_.temporary(type, extents_of(box_));
    const Box own = intersect(held_.box, box_);
    out_.copy(narrow(held_.view, held_.box, own), narrow(result, box_, own));
    for (size_t i = 0; i < incoming.size(); ++i) {
      out_.copy(kernels::dense_view(part.output.buffer, type, extents_of(incoming[i]),
                                    part.receives[i].offset),
                narrow(result, box_, incoming[i]));
    }
    return result;
  }

  Emitter& out_;
  const Transfer& transfer_;
  const Move& move_;
  const Local& held_;
  Coordinates place_;
  Box box_;
  size_t first_item_;
  int group_ = 0;
};

}  // namespace

Local emit_transfer(Emitter& emitter, const Transfer& transfer, const Local& held) {
  return Mover(emitter, transfer, held).lower();
}

}  // namespace weft
