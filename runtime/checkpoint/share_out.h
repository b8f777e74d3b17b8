// Which rank writes which piece of a checkpoint. Every rank works that out alone, and alike.
#pragma once

#include <vector>

#include "runtime/checkpoint/manifest.h"
#include "runtime/compile/stored_tensor.h"

namespace weft {

// The tensors as the manifest has them. Each goes to the replica with the least to write so far.
std::vector<SavedTensor> share_out(const std::vector<StoredTensor>& tensors);

// How far `rank` lies from the first of its replicas.
int replica_offset(const std::vector<RankAxis>& replicas, int rank);

// Whether `rank`, which holds a box of the tensor, is the replica that writes it.
bool writes(const StoredTensor& stored, const SavedTensor& saved, int rank);

}  // namespace weft
