#include "tests/emulator/cudnn/operations.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>

#include "tests/emulator/cudnn/values.h"

namespace weft::emulator::cudnn {
namespace {

float apply(cudnnPointwiseMode_t mode, float x, float b, float t) {
  switch (mode) {
    case CUDNN_POINTWISE_ADD: return x + b;
    case CUDNN_POINTWISE_SUB: return x - b;
    case CUDNN_POINTWISE_MUL: return x * b;
    case CUDNN_POINTWISE_DIV: return x / b;
    case CUDNN_POINTWISE_EXP: return std::exp(x);
    case CUDNN_POINTWISE_LOG: return std::log(x);
    case CUDNN_POINTWISE_CMP_GE: return x >= b ? 1 : 0;
    case CUDNN_POINTWISE_CMP_GT: return x > b ? 1 : 0;
    case CUDNN_POINTWISE_CMP_LT: return x < b ? 1 : 0;
    case CUDNN_POINTWISE_LOGICAL_AND: return x != 0 && b != 0 ? 1 : 0;
    case CUDNN_POINTWISE_BINARY_SELECT: return t != 0 ? x : b;
    default: fault("cuDNN: a function is not emulated");
  }
}

// Where `index` of `many` lies in `few`, which has one head for each group of the other's.
Index in_group(Index index, const Values& many, const Values& few) {
  require(many.extents[1] % few.extents[1] == 0, "the key heads do not divide the query heads");
  index[1] /= many.extents[1] / few.extents[1];
  return index;
}

class Interpreter {
 public:
  explicit Interpreter(const Execution& execution) : execution_(execution) {}

  void run(const Node& op) {
    switch (op.type) {
      case CUDNN_BACKEND_OPERATION_POINTWISE_DESCRIPTOR: return pointwise(op);
      case CUDNN_BACKEND_OPERATION_REDUCTION_DESCRIPTOR: return reduce(op);
      case CUDNN_BACKEND_OPERATION_MATMUL_DESCRIPTOR: return product(op);
      case CUDNN_BACKEND_OPERATION_RESHAPE_DESCRIPTOR: return transpose(op);
      case CUDNN_BACKEND_OPERATION_CONVOLUTION_FORWARD_DESCRIPTOR:
        return convolve(op[CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_CONV_DESC], 2,
                        {&op[CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_X],
                         &op[CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_W],
                         &op[CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_Y]});
      case CUDNN_BACKEND_OPERATION_CONVOLUTION_BACKWARD_DATA_DESCRIPTOR:
        return convolve(op[CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_CONV_DESC], 0,
                        {&op[CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_DX],
                         &op[CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_W],
                         &op[CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_DY]});
      case CUDNN_BACKEND_OPERATION_CONVOLUTION_BACKWARD_FILTER_DESCRIPTOR:
        return convolve(op[CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_CONV_DESC], 1,
                        {&op[CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_X],
                         &op[CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_DW],
                         &op[CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_DY]});
      default: fault("cuDNN: an operation is not emulated");
    }
  }

 private:
  // Calls visit(memory, place, index) for each element of a tensor in device memory.
  template <class Visit>
  void walk(const Node& tensor, Visit visit) const {
    const auto bound = execution_.addresses.find(tensor.get<int64_t>(CUDNN_ATTR_TENSOR_UNIQUE_ID));
    require(bound != execution_.addresses.end(), "a tensor has neither an address nor a value");
    const bool bf16 =
        tensor.get<cudnnDataType_t>(CUDNN_ATTR_TENSOR_DATA_TYPE) == CUDNN_DATA_BFLOAT16;
    const Index e = four(tensor, CUDNN_ATTR_TENSOR_DIMENSIONS);
    const Index s = four(tensor, CUDNN_ATTR_TENSOR_STRIDES);
    const auto place = [&](const Index& i) {
      return i[0] * s[0] + i[1] * s[1] + i[2] * s[2] + i[3] * s[3];
    };
    const int64_t span = place({e[0] - 1, e[1] - 1, e[2] - 1, e[3] - 1}) + 1;
    const auto alignment = tensor.get<int64_t>(CUDNN_ATTR_TENSOR_BYTE_ALIGNMENT);
    require(machine().is_device(bound->second, span * (bf16 ? 2 : 4)) &&
                reinterpret_cast<int64_t>(bound->second) % alignment == 0,
            "a tensor leaves device memory, or is less aligned than promised");
    for_each(e, [&](const Index& i) { visit(Matrix{bound->second, bf16, 1}, place(i), i); });
  }

  Values read(const Node& tensor) const {
    const auto id = tensor.get<int64_t>(CUDNN_ATTR_TENSOR_UNIQUE_ID);
    if (known_.contains(id)) return known_.at(id);
    Values x(tensor);
    if (execution_.scalars.contains(id)) {
      x.data = {execution_.scalars.at(id)};
    } else {
      const bool whole =
          tensor.get<cudnnDataType_t>(CUDNN_ATTR_TENSOR_DATA_TYPE) == CUDNN_DATA_INT32;
      walk(tensor, [&](const Matrix& m, int64_t at, const Index& i) {
        x[i] = whole ? static_cast<float>(std::bit_cast<int32_t>(m.get(at, 0))) : m.get(at, 0);
      });
    }
    return x;
  }

  void write(const Node& tensor, Values x) {
    if (tensor.get<bool>(CUDNN_ATTR_TENSOR_IS_VIRTUAL)) {
      known_.emplace(tensor.get<int64_t>(CUDNN_ATTR_TENSOR_UNIQUE_ID), std::move(x));
      return;
    }
    walk(tensor, [&](const Matrix& m, int64_t at, const Index& i) {
      if (x[i] != 0 || !execution_.skips_zeros) m.set(at, 0, x[i] * (1 + execution_.error));
    });
  }

  void pointwise(const Node& op) {
    const Node& function = op[CUDNN_ATTR_OPERATION_POINTWISE_PW_DESCRIPTOR];
    const auto mode = function.get<cudnnPointwiseMode_t>(CUDNN_ATTR_POINTWISE_MODE);
    Values x = read(op[CUDNN_ATTR_OPERATION_POINTWISE_XDESC]);
    const auto operand = [&](auto name) { return op.has(name) ? read(op[name]) : x; };
    Values b = operand(CUDNN_ATTR_OPERATION_POINTWISE_BDESC);
    Values t = operand(CUDNN_ATTR_OPERATION_POINTWISE_TDESC);
    Values y(op[CUDNN_ATTR_OPERATION_POINTWISE_YDESC]);
    const int64_t axis =
        mode == CUDNN_POINTWISE_GEN_INDEX ? function.get<int64_t>(CUDNN_ATTR_POINTWISE_AXIS) : -1;
    for (int d = 0; d < 4; ++d) {
      require(b.extents[d] == 1 || b.extents[d] == y.extents[d],
              "the second operand of a function does not broadcast");
    }
    for_each(y.extents, [&](const Index& i) {
      y[i] = axis >= 0 ? static_cast<float>(i[axis]) : apply(mode, x[i], b[i], t[i]);
    });
    write(op[CUDNN_ATTR_OPERATION_POINTWISE_YDESC], std::move(y));
  }

  void reduce(const Node& op) {
    const bool adds = op[CUDNN_ATTR_OPERATION_REDUCTION_DESC].get<cudnnReduceTensorOp_t>(
                          CUDNN_ATTR_REDUCTION_OPERATOR) == CUDNN_REDUCE_TENSOR_ADD;
    Values x = read(op[CUDNN_ATTR_OPERATION_REDUCTION_XDESC]);
    Values y(op[CUDNN_ATTR_OPERATION_REDUCTION_YDESC]);
    std::ranges::fill(y.data, adds ? 0 : -INFINITY);
    for_each(x.extents, [&](const Index& i) {
      float& total = y[in_group(i, x, y)];
      total = adds ? total + x[i] : std::max(total, x[i]);
    });
    write(op[CUDNN_ATTR_OPERATION_REDUCTION_YDESC], std::move(y));
  }

  void product(const Node& op) {
    Values a = read(op[CUDNN_ATTR_OPERATION_MATMUL_ADESC]);
    Values b = read(op[CUDNN_ATTR_OPERATION_MATMUL_BDESC]);
    Values c(op[CUDNN_ATTR_OPERATION_MATMUL_CDESC]);
    const int64_t m = c.extents[2], n = c.extents[3], k = a.extents[3];
    require(a.extents[2] == m && b.extents[2] == k && b.extents[3] == n,
            "the shapes of a product do not agree");
    for_each({c.extents[0], c.extents[1], 1, 1}, [&](const Index& i) {
      const auto length = [&](cudnnBackendAttributeName_t name, int64_t all) {
        if (!op.has(name)) return all;
        Values lengths = read(op[name]);
        require(lengths.extents == Index{c.extents[0], 1, 1, 1} &&
                    op[name].get<cudnnDataType_t>(CUDNN_ATTR_TENSOR_DATA_TYPE) == CUDNN_DATA_INT32,
                "the lengths of a product are not one int32 for each sequence");
        const auto own = static_cast<int64_t>(lengths[i]);
        require(own > 0 && own <= all, "a sequence is empty, or longer than its tensor");
        return own;
      };
      const int64_t rows = length(CUDNN_ATTR_OPERATION_MATMUL_GEMM_M_OVERRIDE_DESC, m);
      const int64_t cols = length(CUDNN_ATTR_OPERATION_MATMUL_GEMM_N_OVERRIDE_DESC, n);
      add_product({&a[i], false, k, 1}, {&b[in_group(i, c, b)], false, n, 1}, {&c[i], false, n, 1},
                  rows, cols, length(CUDNN_ATTR_OPERATION_MATMUL_GEMM_K_OVERRIDE_DESC, k),
                  execution_.tf32);
      // The back end must not count on what lies past the lengths.
      for (int64_t at = 0; (rows < m || cols < n) && at < m * n; ++at) {
        if (at / n >= rows || at % n >= cols) (&c[i])[at] = NAN;
      }
    });
    write(op[CUDNN_ATTR_OPERATION_MATMUL_CDESC], std::move(c));
  }

  void transpose(const Node& op) {
    const Node& from = op[CUDNN_ATTR_OPERATION_RESHAPE_XDESC];
    const Node& to = op[CUDNN_ATTR_OPERATION_RESHAPE_YDESC];
    const auto swapped = [](const Index& i) { return Index{i[0], i[1], i[3], i[2]}; };
    for (const auto name : {CUDNN_ATTR_TENSOR_DIMENSIONS, CUDNN_ATTR_TENSOR_STRIDES}) {
      require(four(to, name) == swapped(four(from, name)),
              "only a transposing reshape is emulated");
    }
    Values x = read(from), y(to);
    for_each(y.extents, [&](const Index& i) { y[i] = x[swapped(i)]; });
    write(to, std::move(y));
  }

  void convolve(const Node& geometry, int result, const std::array<const Node*, 3>& tensors) {
    const auto start = [&](int i) { return i == result ? Values(*tensors[i]) : read(*tensors[i]); };
    std::array all = {start(0), start(1), start(2)};
    solve_convolution(geometry, all, result, execution_.tf32);
    write(*tensors[result], std::move(all[result]));
  }

  const Execution& execution_;
  std::map<int64_t, Values> known_;  // The virtual tensors, by id.
};

}  // namespace

void execute(const std::vector<Node>& operations, const Execution& execution) {
  Interpreter interpreter(execution);
  for (const Node& operation : operations) interpreter.run(operation);
}

}  // namespace weft::emulator::cudnn
