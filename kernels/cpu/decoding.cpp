// Attention for one or a few queries over a long cache, as in generation. Its time is that of
// reading the cache, so keys and values are used where they lie, once for all the query heads that
// share them, and a vector holds neighbouring keys instead of neighbouring queries.
#include "kernels/cpu/attention_layout.h"

namespace weft::kernels::cpu {
namespace {

class Decoder {
 public:
  Decoder(const Attention& attention, const AttentionOperands& views, const Site& site)
      : loops_(site.processor.loops),
        visible_(attention, views, site),
        scale_(attention.scale),
        q_(site, views.q),
        k_(site, views.k),
        v_(site, views.v),
        out_(site, views.out),
        log_sum_exp_(site, views.log_sum_exp),
        batch_(views.q->extents[0]),
        heads_(views.q->extents[1]),
        queries_(views.q->extents[2]),
        depth_(views.q->extents[3]),
        group_(views.group()),
        pitch_(round_up(views.k->extents[2], kLine) + kLine),
        units_(multiples(1, views.k->extents[2])),
        score_rows_(multiples(pitch_, group_)) {}

  int64_t space() const { return group_ * pitch_; }

  void operator()(const Worker& worker) const {
    const Range mine = share(batch_ * heads_, worker);
    for (int64_t flat = mine.begin, count = 0; flat < mine.end; flat += count) {
      count = std::min(mine.end - flat, group_ - flat % group_);
      for (int64_t query = 0; query < queries_; ++query) {
        attend({flat / heads_, flat % heads_}, count, query, worker.space);
      }
    }
  }

 private:
  // For `count` query heads from `first` on, which share a key head.
  void attend(Head first, int64_t count, int64_t query, float* scores) const {
    constexpr int64_t kKeysInCache = 32;
    const Range seen = visible_.of(first.batch, Range{query, query + 1});
    const Head shared{first.batch, first.number / group_};
    const auto head = [&](int64_t h) { return Head{first.batch, first.number + h}; };
    if (seen.size() == 0) {
      for (int64_t h = 0; h < count; ++h) {
        loops_.fill(out_.at(head(h), query), 0, depth_);
        *log_sum_exp_.at(head(h), query) = 0;
      }
      return;
    }
    for (int64_t key = 0; key < seen.size(); key += kKeysInCache) {
      for (int64_t h = 0; h < count; ++h) {
        loops_.dots(scores + h * pitch_ + key, q_.at(head(h), query),
                    k_.at(shared, seen.begin + key), k_.stride,
                    std::min(kKeysInCache, seen.size() - key), depth_, scale_);
      }
    }
    for (int64_t h = 0; h < count; ++h) {
      *log_sum_exp_.at(head(h), query) = loops_.scaled_softmax(scores + h * pitch_, seen.size(), 1);
    }
    multiply(loops_,
             {scores, score_rows_.data(), units_.data(), v_.at(shared, seen.begin), v_.stride,
              out_.at(first, query), out_.head_stride, seen.size(), depth_},
             count);
  }

  const Loops& loops_;
  Visibility visible_;
  float scale_;
  Heads q_, k_, v_, out_, log_sum_exp_;
  int64_t batch_, heads_, queries_, depth_, group_, pitch_;
  std::vector<int64_t> units_, score_rows_;
};

}  // namespace

Tasks decoding_tasks(const Attention& attention, const Call& call, const Site& site) {
  constexpr int64_t kMostQueries = 4;
  const AttentionOperands views(call);
  const Extents& q = views.q->extents;
  // A product reads the values in whole vectors, which must not pass the end of the cache.
  if (attention.pass != Attention::Pass::forward || q[2] > kMostQueries || q[3] % kLine != 0 ||
      attention.bias || attention.dropout > 0) {
    return {};
  }
  const Decoder decoder(attention, views, site);
  return {{workers_for(site, q[0] * q[1], views.k->elements()), decoder.space(), decoder}};
}

}  // namespace weft::kernels::cpu
