// Where the operands of attention lie, and which keys each query sees.
#pragma once

#include "kernels/cpu/product.h"
#include "kernels/operands.h"

namespace weft::kernels::cpu {

// A head of one sequence of the batch.
struct Head {
  int64_t batch = 0, number = 0;
  bool operator==(const Head&) const = default;
};

// A view of [batch, heads, positions, ...]. It repeats along the dimensions of extent 1.
struct Heads {
  float* data = nullptr;  // Null if the call has no such view.
  int64_t batch_stride = 0, head_stride = 0, stride = 0;

  Heads(const Site& site, const View* view) {
    if (view == nullptr) return;
    data = site.data(*view);
    batch_stride = repeating_stride(*view, 0);
    head_stride = repeating_stride(*view, 1);
    stride = repeating_stride(*view, 2);
  }
  float* at(Head head, int64_t position = 0) const {
    return data + head.batch * batch_stride + head.number * head_stride + position * stride;
  }
};

// All of a call's masks together.
class Visibility {
 public:
  Visibility(const Attention& attention, const AttentionOperands& views, const Site& site)
      : kernel_(attention),
        keys_(views.k->extents[2]),
        starts_(site, views.starts),
        ends_(site, views.ends) {}

  // The keys that a query sees. If there are none, `end` may be less than `begin`.
  Range of(int64_t batch, int64_t query) const {
    Range seen{0, keys_};
    const int64_t past_own = kernel_.first_query + query + 1;
    if (kernel_.causal) seen.end = std::min(seen.end, past_own);
    if (kernel_.window > 0) seen.begin = std::max(seen.begin, past_own - kernel_.window);
    if (starts_.data != nullptr) seen.begin = std::max(seen.begin, starts_.at(batch, query));
    if (ends_.data != nullptr) seen.end = std::min(seen.end, ends_.at(batch, query));
    return seen;
  }

  // The least range that holds every key that one of `queries` sees.
  Range of(int64_t batch, Range queries) const {
    // Without masks in memory the ranges only move forward, so the outermost queries decide.
    const bool ordered = starts_.data == nullptr && ends_.data == nullptr;
    Range all{keys_, 0};
    if (ordered && queries.size() > 0) {
      all = {of(batch, queries.begin).begin, of(batch, queries.end - 1).end};
    }
    for (int64_t query = queries.begin; !ordered && query < queries.end; ++query) {
      const Range seen = of(batch, query);
      if (seen.size() > 0) all = {std::min(all.begin, seen.begin), std::max(all.end, seen.end)};
    }
    return all.size() > 0 ? all : Range{0, 0};
  }

 private:
  struct Bounds {
    const int32_t* data = nullptr;
    int64_t batch_stride = 0, stride = 0;

    Bounds(const Site& site, const View* view) {
      if (view == nullptr) return;
      data = site.data<int32_t>(*view);
      batch_stride = repeating_stride(*view, 0);
      stride = repeating_stride(*view, 1);
    }
    int64_t at(int64_t batch, int64_t query) const {
      return data[batch * batch_stride + query * stride];
    }
  };

  Attention kernel_;
  int64_t keys_;
  Bounds starts_, ends_;
};

// The forward pass for a few queries, as in generation; or nothing, if the call is not of that
// kind.
Tasks decoding_tasks(const Attention& attention, const Call& call, const Site& site);

}  // namespace weft::kernels::cpu
