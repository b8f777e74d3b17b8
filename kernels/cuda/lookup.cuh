// The arguments of Gather and of ScatterAdd.
#pragma once

#include "kernels/cuda/launch.cuh"

namespace weft::kernels::cuda {

struct Lookup {
  Cube table;
  Cube values;  // [group, n, width]
  const int* index;
  Index index_strides[2];
  Index first;

  // The row that position `i` names, or -1 if it is outside the table.
  __device__ __forceinline__ Index row(Index group, Index i) const {
    const Index named = index[group * index_strides[0] + i * index_strides[1]] - first;
    return named >= 0 && named < table.extents[1] ? named : -1;
  }
  // A thread takes one pack of a row.
  __host__ __device__ Index packs() const { return (table.extents[2] + kPack - 1) / kPack; }
};

inline Lookup lookup_of(const LaunchList& list, const View& table, const View& values,
                        const View& index, int64_t first) {
  return {cube_of(list, table),
          cube_of(list, values),
          pointer_to<int>(list, index),
          {index.strides[0], index.strides[1]},
          first};
}

}  // namespace weft::kernels::cuda
