// Writes the calls of attention that the tables of cases are made of.
#pragma once

#include "tests/kernels/builder.h"

namespace weft::test {

struct AttentionCase {
  std::string name;
  kernels::Attention kernel;  // Its pass, and its flags for the views below, are set from those.
  DType type = DType::f32;
  kernels::Extents q;
  int64_t keys = 0;
  int64_t group = 1;
  Placing placing{{0, 2, 1, 3}};  // The heads are interleaved, as a projection leaves them.

  // An input without extents is left out.
  struct Bounds {
    kernels::Extents extents;
    Fill fill;
  };
  Bounds starts, ends;
  kernels::Extents bias;
  Fill bias_fill{-2, 2};
};

// Adds the forward pass, the gradient and, if there is a bias, that of the bias.
void add_passes(Cases& cases, const AttentionCase& test);

// For each query in a row of documents of these lengths, where its document starts.
Fill document_starts(const std::vector<int64_t>& lengths);

Cases attention_cases();
// Calls whose results are NaN if a kernel reads tiles of keys that are wholly masked.
Cases skipping_cases();

}  // namespace weft::test
