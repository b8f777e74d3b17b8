// Prints the size of large manifests, and how long a rank takes to find its pieces in them: on the
// mesh that saved, and on one with a sixteenth of the ranks.
#include <chrono>

#include "tests/runtime/checkpoint/large_manifest.h"

namespace weft::test {
namespace {

void time_finding(const std::string& bytes, const std::vector<StoredTensor>& tensors) {
  const auto start = std::chrono::steady_clock::now();
  const Manifest manifest = decode_manifest(bytes);
  int64_t found = 0;
  for (size_t t = 0; t < tensors.size(); ++t) {
    for (const RankBox& piece : manifest.tensors[t].pieces_in(tensors[t].box))
      found += manifest.find_shard(piece.rank) != nullptr ? 1 : 0;
  }
  const std::chrono::duration<double, std::milli> took = std::chrono::steady_clock::now() - start;
  fmt::print("; {} pieces found in {:.1f} ms", format_count(found), took.count());
}

void measure_manifest(int ranks) {
  const LargeJob job(96, 12288, ranks);
  const std::vector<StoredTensor> tensors = job.tensors_of(ranks / 2);
  const std::string bytes = job.manifest(tensors);
  fmt::print("{} ranks, {} tensors: {}", format_count(ranks), format_count(std::ssize(tensors)),
             format_bytes(std::ssize(bytes)));
  time_finding(bytes, tensors);
  time_finding(bytes, LargeJob(96, 12288, ranks / 16).tensors_of(ranks / 32));
  fmt::print("\n");
}

}  // namespace
}  // namespace weft::test

int main() try {
  for (const int ranks : {1024, 16384}) weft::test::measure_manifest(ranks);
} catch (const std::exception& error) {
  std::puts(error.what());
  return 1;
}
