// Continues texts token by token, with a key/value cache on the devices.
#pragma once

#include <functional>
#include <span>
#include <vector>

#include "runtime/engine/engine.h"
#include "runtime/job/job.h"
#include "runtime/train/beam_search.h"

namespace weft {

// Shapes are static, so the programs are compiled for one prompt's length.
class Generator {
 public:
  // A decoder continues the prompt, which loses its start if it is longer than the context. For an
  // encoder-decoder it is the source. There is a row for each beam.
  Generator(const Job& job, std::vector<int32_t> prompt, int64_t most_new_tokens, int64_t rows);

  // For the job as it is laid out.
  Programs compile(const Job& laid_out, const Target& target) const;

  // Gets the logits of all rows, and the place in the text of the token that they come from.
  using Choose = std::function<NextTokens(std::span<const float> logits, int64_t place)>;
  // Goes on until `choose` gives no tokens or there are enough. When the context is full, its later
  // half is read again from the start. Collective.
  void run(Engine& engine, const Choose& choose);

 private:
  // One program.
  struct Reading {
    int64_t tokens = 1;  // Of each row. More than one only fill the cache, and give no logits.
    bool with_source = false;
    bool operator==(const Reading&) const = default;
  };

  void add_reading(const Job& job, Reading reading, Programs& programs) const;
  void add_reordering(const Job& job, Programs& programs) const;
  Results feed(Engine& engine, Reading reading, int64_t first, int64_t offset) const;
  void fill_cache(Engine& engine, int64_t first) const;
  void reorder(Engine& engine, const std::vector<int32_t>& parents);
  int64_t length() const { return std::ssize(rows_[0]); }

  std::vector<int32_t> source_;  // Empty for a decoder.
  std::vector<std::vector<int32_t>> rows_;
  int64_t context_;
  int64_t end_;  // The most tokens that a row will have.
  // By the programs' numbers. With several rows, one more program gives each its parent's cache.
  std::vector<Reading> readings_;
};

}  // namespace weft
