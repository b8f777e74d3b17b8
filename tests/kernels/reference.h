// Every kernel of kernels/call.h in plain float64, written for reading and not for speed.
#pragma once

#include <vector>

#include "kernels/call.h"

namespace weft::test {

// The elements of a buffer or, in row-major order, of a view.
using Values = std::vector<double>;

// Where in its buffer each element of `view` lies, in row-major order.
std::vector<int64_t> places_of(const kernels::View& view);

// What `call` writes to each of its outputs, unrounded, when buffer i holds buffers[i].
std::vector<Values> reference(const kernels::Call& call, const std::vector<Values>& buffers);

}  // namespace weft::test
