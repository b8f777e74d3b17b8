// Tensors on the host, as the stand-in for cuDNN computes with them.
#pragma once

#include <array>

#include "tests/emulator/cudnn/operations.h"
#include "tests/emulator/multiply.h"

namespace weft::emulator::cudnn {

using Index = std::array<int64_t, 4>;

inline void require(bool holds, const char* problem) {
  if (!holds) fault(std::string("cuDNN: ") + problem);
}

inline Index four(const Node& tensor, cudnnBackendAttributeName_t name) {
  const auto list = tensor.list<int64_t>(name);
  require(list.size() == 4, "only tensors of four dimensions are emulated");
  return {list[0], list[1], list[2], list[3]};
}

template <class Visit>
void for_each(const Index& extents, Visit visit) {
  for (int64_t a = 0; a < extents[0]; ++a) {
    for (int64_t b = 0; b < extents[1]; ++b) {
      for (int64_t c = 0; c < extents[2]; ++c) {
        for (int64_t d = 0; d < extents[3]; ++d) visit(Index{a, b, c, d});
      }
    }
  }
}

// A tensor's elements in the order of its dimensions. An extent of 1 broadcasts.
struct Values {
  explicit Values(const Node& tensor)
      : extents(four(tensor, CUDNN_ATTR_TENSOR_DIMENSIONS)),
        data(extents[0] * extents[1] * extents[2] * extents[3]) {}

  float& operator[](const Index& at) {
    int64_t place = 0;
    for (int d = 0; d < 4; ++d) place = place * extents[d] + (extents[d] == 1 ? 0 : at[d]);
    return data[place];
  }

  Index extents;
  std::vector<float> data;
};

inline void add_product(const Matrix& a, const Matrix& b, const Matrix& c, int64_t m, int64_t n,
                        int64_t k, bool tf32) {
  multiply(a, b, m, n, k, tf32, [&](int64_t j, const float* sums) {
    for (int64_t i = 0; i < m; ++i) c.set(i, j, c.get(i, j) + sums[i]);
  });
}

// Finds all[result], which starts as zeros, from the other two of x[n, c, h, w], w[k, c, r, s] and
// y[n, k, p, q].
void solve_convolution(const Node& geometry, std::array<Values, 3>& all, int result, bool tf32);

}  // namespace weft::emulator::cudnn
