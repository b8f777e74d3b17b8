// Checkpoint manifests. An input is tried as a whole file, and inside an envelope with the right
// checksum, which no fuzzer would find by itself.
#include <cstdlib>

#include "runtime/checkpoint/manifest.h"
#include "runtime/checkpoint/manifest.pb.h"
#include "runtime/files/files.h"

namespace {

void try_manifest(std::string_view bytes) {
  try {
    const weft::Manifest manifest = weft::decode_manifest(bytes);
    for (const weft::SavedTensor& tensor : manifest.tensors) {
      int64_t covered = 0;
      for (const weft::RankBox& piece : tensor.pieces_in(tensor.whole()))
        covered += weft::volume(piece.box);
      if (covered != weft::volume(tensor.whole())) std::abort();
    }
    const std::string again = weft::encode_manifest(manifest);
    if (weft::encode_manifest(weft::decode_manifest(again)) != again) std::abort();
  } catch (const weft::InputError&) {
    // A refusal is a right answer.
  }
}

}  // namespace

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  const std::string input(reinterpret_cast<const char*>(data), size);
  try_manifest(input);
  weft::checkpoint::Envelope envelope;
  if (!envelope.ParseFromString(input) || envelope.manifest().empty()) envelope.set_manifest(input);
  for (uint32_t version = 1; version <= weft::kCheckpointVersion; ++version) {
    envelope.set_version(version);
    envelope.set_checksum(weft::hash_bytes(envelope.manifest(), version));
    try_manifest(envelope.SerializeAsString());
  }
  return 0;
}
