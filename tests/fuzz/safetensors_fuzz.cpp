// safetensors. An input is tried as a file, as a header before some data, and as an index of
// shards.
#include "runtime/files/safetensors.h"
#include "tests/fuzz/input_file.h"

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  using namespace weft;
  const std::string_view input = test::text_of(data, size);
  const auto read_all = [](const std::filesystem::path& path) {
    test::unless_refused([&] {
      const TensorFiles files(path);
      for (const std::string& name : files.names()) {
        const TensorEntry& entry = *files.find(name);
        Box second_halves;
        for (const int64_t extent : entry.shape) second_halves.push_back({extent / 2, extent});
        std::vector<float> values(volume(second_halves));
        files.read(name, entry.shape, second_halves, values);
      }
    });
  };
  read_all(test::as_file("whole", input));
  read_all(test::as_file(
      "shard", std::string(bytes_of(std::array<uint64_t, 1>{size})).append(input).append(64, 'x')));
  read_all(test::as_file("index.json", input));
  return 0;
}
