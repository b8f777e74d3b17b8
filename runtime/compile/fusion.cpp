// Fuses a kernel with the one that reads its result.
#include <algorithm>

#include "kernels/prune.h"
#include "runtime/compile/passes.h"

namespace weft {
namespace {

using kernels::Call;
using kernels::Expr;
using kernels::Fn;
using kernels::View;

// The item that alone writes all of the buffer behind `view`, if just one item reads it.
Item* sole_producer(Draft& draft, const std::vector<Usage>& usage, const View& view) {
  if (!draft.in_arena(view)) return nullptr;
  const Usage& use = usage[view.buffer];
  if (use.readers != 1 || use.writers != 1) return nullptr;
  Item& item = draft.items[use.first_write];
  const Call* call = item.call();
  return call != nullptr && call->outputs.size() == 1 && draft.is_whole(call->outputs[0]) ? &item
                                                                                          : nullptr;
}

bool writes_state(const Draft& draft, const Call& call) {
  return draft.buffers[call.outputs[0].buffer].region == Region::state;
}

// ---- Epilogues

// Whether `view` is a vector of `length` that repeats along all slower dimensions.
bool is_bias(View view, int64_t length) {
  kernels::collapse({&view});
  if (view.rank() == 0) return length == 1;
  if (length == 1) return view.rank() == 1 && view.strides[0] == 0;
  return view.extents.back() == length && view.strides.back() == 1 &&
         (view.rank() == 1 || (view.rank() == 2 && view.strides[0] == 0));
}

// Makes `product` add `other`, if its epilogue can.
bool absorb_addition(Item& product, const View& other) {
  Call& call = *product.call();
  const View& result = call.outputs[0];
  if (other.is_counter() || other.type != result.type) return false;
  auto* gemm = product.kernel<kernels::Gemm>();
  auto* convolution = product.kernel<kernels::Convolution>();
  if (gemm != nullptr && gemm->relu) return false;
  bool& has_bias = gemm != nullptr ? gemm->bias : convolution->bias;
  if (!has_bias && is_bias(other, result.extents.back())) {
    has_bias = true;
    call.inputs.insert(
        call.inputs.begin() + 2,
        kernels::dense_view(other.buffer, other.type, {result.extents.back()}, other.offset));
    return true;
  }
  if (gemm == nullptr || gemm->addend || !other.is_dense()) return false;
  gemm->addend = true;
  call.inputs.push_back({other.buffer, other.type, other.offset, result.extents, result.strides});
  return true;
}

bool has_epilogue(Item& item) {
  const auto* convolution = item.kernel<kernels::Convolution>();
  return item.kernel<kernels::Gemm>() != nullptr ||
         (convolution != nullptr && convolution->pass == kernels::Convolution::Pass::forward);
}

// ---- Element-wise chains

// For each dimension of `read`, the dimension of the dense `written` that it walks, or -1.
std::optional<std::vector<int>> match_dimensions(const View& read, const View& written) {
  std::vector<int> match(read.rank(), -1);
  int64_t covered = 1;
  for (int d = 0; d < read.rank(); ++d) {
    if (read.extents[d] == 1 || read.strides[d] == 0) continue;
    for (int w = 0; w < written.rank(); ++w) {
      if (written.extents[w] == read.extents[d] && written.strides[w] == read.strides[d])
        match[d] = w;
    }
    if (match[d] < 0) return std::nullopt;
    covered *= read.extents[d];
  }
  if (covered != written.elements()) return std::nullopt;
  return match;
}

// Replaces input `slot` of `expr` by the formula of `producer`.
void substitute(Expr& expr, std::vector<View>& inputs, int slot, const Call& producer,
                const std::vector<int>& match) {
  Expr fused = std::get<kernels::Map>(producer.kernel).expr;
  std::vector<int> slots;
  for (const View& original : producer.inputs) {
    View view{original.buffer, original.type, original.offset, inputs[slot].extents};
    for (int from : match) view.strides.push_back(from < 0 ? 0 : original.strides[from]);
    slots.push_back(std::ranges::find(inputs, view) - inputs.begin());
    if (slots.back() == static_cast<int>(inputs.size())) inputs.push_back(std::move(view));
  }
  for (kernels::Term& term : fused.terms) {
    for (int i = 0; i < inputs_of(term.fn); ++i) term.args[i] = slots[term.args[i]];
  }
  std::vector<int> moved;
  for (kernels::Term term : expr.terms) {
    if (term.fn == Fn::input && term.args[0] == slot) {
      moved.push_back(fused.results[0]);
      continue;
    }
    for (int i = 0; i < arity(term.fn); ++i) term.args[i] = moved[term.args[i]];
    moved.push_back(static_cast<int>(fused.terms.size()));
    fused.terms.push_back(term);
  }
  fused.results = expr.results;
  for (int& result : fused.results) result = moved[result];
  std::vector<View> used;
  for (int i : kernels::prune(fused)) used.push_back(inputs[i]);
  inputs = std::move(used);
  expr = std::move(fused);
}

// Tries to compute one of the inputs of `consumer` within its own formula.
bool absorb_input(Draft& draft, const std::vector<Usage>& usage, Item& consumer, Expr& expr) {
  constexpr size_t kMostInputs = 10;
  constexpr size_t kMostTerms = 64;
  std::vector<View>& inputs = consumer.call()->inputs;
  for (size_t slot = 0; slot < inputs.size() && inputs.size() <= kMostInputs; ++slot) {
    const View& read = inputs[slot];
    Item* item = sole_producer(draft, usage, read);
    // Fusing across passes would keep the producer's inputs in memory for all that time.
    if (item == nullptr || item->kernel<kernels::Map>() == nullptr || item->pass != consumer.pass ||
        item->early || read.elements() == 0) {
      continue;
    }
    const Call& producer = *item->call();
    const Expr& formula = item->kernel<kernels::Map>()->expr;
    const View& written = producer.outputs[0];
    const auto is_read = [&](const View& view) { return view.buffer == read.buffer; };
    const auto match = match_dimensions(read, written);
    const bool repeats_work =
        read.elements() > written.elements() && written.elements() > 1 && formula.terms.size() > 1;
    const bool truncates =
        written.type == DType::i32 && (formula.terms.size() > 1 || producer.inputs.empty() ||
                                       producer.inputs[0].type != DType::i32);
    const bool last_of_reduction = consumer.kernel<kernels::Reduce>() != nullptr &&
                                   inputs.size() == 1 && producer.inputs.empty();
    if (!match || repeats_work || truncates || last_of_reduction ||
        !std::ranges::all_of(inputs,
                             [&](const View& view) { return !is_read(view) || view == read; }) ||
        inputs.size() + producer.inputs.size() > kMostInputs ||
        expr.terms.size() + formula.terms.size() > kMostTerms) {
      continue;
    }
    const int buffer = read.buffer;
    substitute(expr, inputs, static_cast<int>(slot), producer, *match);
    item->dropped = std::ranges::find(inputs, buffer, &View::buffer) == inputs.end();
    return true;
  }
  return false;
}

}  // namespace

void fuse_epilogues(Draft& draft) {
  const std::vector<Usage> usage = draft.usage();
  for (Item& item : draft.items) {
    const auto* map = item.kernel<kernels::Map>();
    if (map == nullptr || writes_state(draft, *item.call())) continue;
    const Call& call = *item.call();
    const bool adds = call.inputs.size() == 2 && kernels::is_plain_sum(map->expr) &&
                      call.inputs[0].buffer != call.inputs[1].buffer;
    const bool relu = map->expr == Expr{{{Fn::input}, {Fn::relu}}, {1}};
    if ((!adds && !relu) || !call.outputs[0].is_dense() || call.outputs[0].elements() == 0)
      continue;
    // The later product comes first: its inputs are the ones that are still in memory anyway.
    for (size_t slot = call.inputs.size(); slot-- > 0;) {
      const View& read = call.inputs[slot];
      Item* product = sole_producer(draft, usage, read);
      if (product == nullptr || !has_epilogue(*product) || product->stage != item.stage ||
          !draft.is_whole(read) || read.type != call.outputs[0].type) {
        continue;
      }
      if (adds ? !absorb_addition(*product, call.inputs[1 - slot])
               : product->kernel<kernels::Gemm>() == nullptr) {
        continue;
      }
      if (relu) product->kernel<kernels::Gemm>()->relu = true;
      View& result = product->call()->outputs[0];
      result.buffer = call.outputs[0].buffer;
      result.offset = call.outputs[0].offset;
      item.work = std::move(product->work);
      item.origin = product->origin;
      product->dropped = true;
      break;
    }
  }
  draft.sweep();
}

void fuse_maps(Draft& draft) {
  const std::vector<Usage> usage = draft.usage();
  for (Item& item : draft.items) {
    auto* map = item.kernel<kernels::Map>();
    auto* reduce = item.kernel<kernels::Reduce>();
    if ((map == nullptr && reduce == nullptr) || writes_state(draft, *item.call())) continue;
    while (absorb_input(draft, usage, item, map != nullptr ? map->expr : reduce->expr)) {
    }
  }
  draft.sweep();
}

}  // namespace weft
