// NumPy's .npy.
#include "runtime/data/arrays/npy.h"
#include "tests/fuzz/input_file.h"

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  using namespace weft;
  return test::unless_refused([&] {
    const NpyFile file(test::as_file("x.npy", test::text_of(data, size)));
    size_t elements = 1;
    for (const int64_t extent : file.example_shape()) elements *= extent;
    std::vector<float> floats(elements);
    std::vector<int32_t> integers(elements);
    file.read(file.examples() - 1, floats);
    file.read(0, integers);
  });
}
