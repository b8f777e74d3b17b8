// CIFAR's binary files. The first byte says how many of the others are the list of classes.
#include "tests/fuzz/input_file.h"

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  using namespace weft;
  const std::string_view input = test::text_of(data, size);
  if (size == 0 || data[0] >= size) return 0;
  const bool ten = data[0] % 2 == 0;
  test::as_file(ten ? "batches.meta.txt" : "fine_label_names.txt", input.substr(1, data[0]));
  return test::unless_refused([&] {
    test::read_image_ends(
        test::as_file(ten ? "data_batch_1.bin" : "all.bin", input.substr(1 + data[0])));
  });
}
