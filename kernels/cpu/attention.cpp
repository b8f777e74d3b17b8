// Attention, one head and one block of queries at a time. A block meets only the keys that its last
// query sees, and its scores never leave the cache.
#include <array>

#include "kernels/cpu/product.h"

namespace weft::kernels::cpu {
namespace {

// One of the [batch, heads, positions, depth] views.
struct Heads {
  float* data = nullptr;
  int64_t heads = 1, batch_stride = 0, head_stride = 0, stride = 0;
  int64_t fetched = 0;  // The first positions of a head, which are fetched ahead.
  Lines lines;

  Heads() = default;
  Heads(const Site& site, const View& view)
      : data(site.data(view)),
        heads(view.extents[1]),
        batch_stride(view.strides[0]),
        head_stride(view.strides[1]),
        stride(view.strides[2]),
        fetched(std::min<int64_t>(view.extents[2], 128)),
        lines(fetched, view.extents[3], stride) {}
  float* at(int64_t head, int64_t position = 0) const {
    return data + head / heads * batch_stride + head % heads * head_stride + position * stride;
  }
};

class Attender {
 public:
  Attender(const Attention& attention, const Call& call, const Site& site)
      : loops_(site.processor.loops),
        kernel_(attention),
        q_(site, call.inputs[0]),
        k_(site, call.inputs[1]),
        v_(site, call.inputs[2]),
        out_(site, attention.gradient ? call.inputs[3] : call.outputs[0]),
        log_sum_exp_(site.data(attention.gradient ? call.inputs[4] : call.outputs[1])),
        heads_(call.inputs[0].extents[0] * q_.heads),
        queries_(call.inputs[0].extents[2]),
        keys_(call.inputs[1].extents[2]),
        depth_(call.inputs[0].extents[3]),
        width_(round_up(depth_, kLine)),
        units_(multiples(1, std::max(depth_, kQueryBlock))),
        key_rows_(multiples(width_, keys_)),
        score_rows_(multiples(kQueryBlock, keys_)),
        workers_(workers_for(site, heads_, heads_ * queries_ * keys_)) {
    if (attention.gradient) {
      dout_ = {site, call.inputs[5]};
      dq_ = {site, call.outputs[0]};
      dk_ = {site, call.outputs[1]};
      dv_ = {site, call.outputs[2]};
    }
    if (attention.dropout > 0) {
      counter_ = call.inputs[call.inputs.size() - 2];
      step_ = site.data<int32_t>(call.inputs.back());
    }
  }

  int workers() const { return workers_; }
  int64_t space() const {
    int64_t floats = keys_ * (4 * width_ + 3 * kQueryBlock) + 2 * kQueryBlock * width_;
    for (const Heads* view : views()) floats += 2 * view->lines.size();
    return floats;
  }

  void operator()(const Worker& worker) const {
    Space space = carve(worker.space);
    const float** const list = space.fetch;
    const Range mine = share(heads_, worker);
    for (int64_t head = mine.begin; head < mine.end; ++head) {
      space.fetch = space.fetch_end = list;
      for (const Heads* view : views()) {
        if (head + 1 < mine.end)
          view->lines.list(loops_, view->at(head + 1), view->fetched, space.fetch_end);
      }
      const int64_t seen = keys_seen(queries_);
      loops_.copy(space.k, width_, k_.at(head), k_.stride, seen, depth_);
      loops_.copy(space.v, width_, v_.at(head), v_.stride, seen, depth_);
      if (kernel_.gradient) loops_.fill(space.dk, 0, 2 * keys_ * width_);
      for (int64_t query = 0; query < queries_; query += kQueryBlock) {
        alignas(64) float totals[kQueryBlock]{};
        const Scores scores = score(space, head, query, totals);
        kernel_.gradient ? backward(space, head, query, scores)
                         : forward(space, head, query, scores);
      }
      if (!kernel_.gradient) continue;
      loops_.copy(dk_.at(head), dk_.stride, space.dk, width_, keys_, depth_);
      loops_.copy(dv_.at(head), dv_.stride, space.dv, width_, keys_, depth_);
    }
  }

 private:
  struct Space {
    float *k, *v, *dk, *dv;            // [keys, width]
    float *scores, *slopes, *draws;    // [keys, kQueryBlock]
    float *rows, *columns;             // [kQueryBlock, width], and its transpose
    const float **fetch, **fetch_end;  // What is left to fetch of the next head.
  };

  Space carve(float* space) const {
    const auto take = [&](int64_t floats) { return (space += floats) - floats; };
    const int64_t head = keys_ * width_, scores = keys_ * kQueryBlock, block = kQueryBlock * width_;
    return {take(head),   take(head),
            take(head),   take(head),
            take(scores), take(scores),
            take(scores), take(block),
            take(block),  reinterpret_cast<const float**>(space)};
  }

  std::array<const Heads*, 8> views() const {
    return {&k_, &v_, &q_, &out_, &dout_, &dq_, &dk_, &dv_};
  }

  // A head's rows lie far apart, where the processor's own prefetcher does not find them.
  void multiply(Space& space, Tile tile, int64_t rows) const {
    tile.fetch = space.fetch;
    tile.fetches = std::min(space.fetch_end - space.fetch, rows * tile.depth / 32);
    space.fetch += cpu::multiply(loops_, tile, rows);
  }

  // By the queries before `end`.
  int64_t keys_seen(int64_t end) const {
    return kernel_.causal ? std::clamp<int64_t>(kernel_.first_query + end, 0, keys_) : keys_;
  }

  // to[key, query] = of_keys[key] . of_queries[query]
  void pair_up(Space& space, const float* of_keys, const float* of_queries, int64_t stride,
               const Scores& s, float* to) const {
    loops_.transpose(space.columns, kQueryBlock, of_queries, stride, s.queries, depth_);
    multiply(space,
             {of_keys, key_rows_.data(), units_.data(), space.columns, kQueryBlock, to, kQueryBlock,
              depth_, s.queries},
             s.keys);
  }

  // to[query] = sum over keys of weights[key, query] of_keys[key]
  void mix_keys(Space& space, const float* weights, const float* of_keys, const Scores& s,
                float* to, int64_t stride) const {
    multiply(
        space,
        {weights, units_.data(), score_rows_.data(), of_keys, width_, to, stride, s.keys, depth_},
        s.queries);
  }

  // to[key] += sum over queries of weights[key, query] of_queries[query]
  void mix_queries(Space& space, const float* weights, const float* of_queries, int64_t stride,
                   const Scores& s, float* to) const {
    loops_.copy(space.rows, width_, of_queries, stride, s.queries, depth_);
    multiply(space,
             {weights, score_rows_.data(), units_.data(), space.rows, width_, to, width_, s.queries,
              depth_, nullptr, to},
             s.keys);
  }

  Scores score(Space& space, int64_t head, int64_t query, float* totals) const {
    const int64_t count = std::min(kQueryBlock, queries_ - query);
    const Scores s{space.scores,    keys_seen(query + count),
                   count,           kernel_.causal ? kernel_.first_query + query : keys_,
                   kernel_.scale,   step_ != nullptr ? space.draws : nullptr,
                   kernel_.dropout, totals};
    pair_up(space, space.k, q_.at(head, query), q_.stride, s, space.scores);
    if (step_ == nullptr) return s;
    const Extents& strides = counter_.strides;
    const int64_t first = counter_.offset + head / q_.heads * strides[0] +
                          head % q_.heads * strides[1] + query * strides[2];
    // Draws come a query at a time, and are turned round by way of the slopes, which are idle.
    for (int64_t i = 0; i < count; ++i) {
      loops_.coarse_uniform(space.slopes + i * s.keys, s.keys, kernel_.key, *step_,
                            first + i * strides[2]);
    }
    loops_.transpose(space.draws, kQueryBlock, space.slopes, s.keys, count, s.keys);
    return s;
  }

  void forward(Space& space, int64_t head, int64_t query, const Scores& s) const {
    loops_.softmax(s);
    std::copy_n(s.log_sum_exp, s.queries, log_sum_exp_ + head * queries_ + query);
    mix_keys(space, space.scores, space.v, s, out_.at(head, query), out_.stride);
  }

  void backward(Space& space, int64_t head, int64_t query, const Scores& s) const {
    const float *dout = dout_.at(head, query), *out = out_.at(head, query);
    pair_up(space, space.v, dout, dout_.stride, s, space.slopes);
    alignas(64) float shifts[kQueryBlock]{};
    for (int64_t i = 0; i < s.queries; ++i) {
      shifts[i] = loops_.dot(out + i * out_.stride, dout + i * dout_.stride, depth_);
    }
    std::copy_n(log_sum_exp_ + head * queries_ + query, s.queries, s.log_sum_exp);
    loops_.softmax_gradient(s, space.slopes, shifts);
    mix_queries(space, space.scores, dout, dout_.stride, s, space.dv);
    mix_queries(space, space.slopes, q_.at(head, query), q_.stride, s, space.dk);
    mix_keys(space, space.slopes, space.k, s, dq_.at(head, query), dq_.stride);
  }

  const Loops& loops_;
  Attention kernel_;
  Heads q_, k_, v_, out_, dout_, dq_, dk_, dv_;
  float* log_sum_exp_;
  View counter_;
  const int32_t* step_ = nullptr;
  int64_t heads_, queries_, keys_, depth_, width_;
  std::vector<int64_t> units_, key_rows_, score_rows_;
  int workers_;
};

}  // namespace

Tasks tasks_of(const Attention& attention, const Call& call, const Site& site) {
  const Attender attender(attention, call, site);
  return {{attender.workers(), attender.space(), attender}};
}

}  // namespace weft::kernels::cpu
