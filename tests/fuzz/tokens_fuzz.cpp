// Recognizing a file, and then token files of every width and texts in every encoding. The last
// byte chooses the file's name and how it is read.
#include "tests/fuzz/input_file.h"

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  using namespace weft;
  if (size == 0) return 0;
  constexpr const char* kNames[] = {"tokens.bin", "text.txt", "shard.npy", "plain"};
  constexpr const char* kTypes[] = {"", "uint16", "uint32", "int64"};
  const int choice = data[size - 1];
  return test::unless_refused([&] {
    test::read_text_ends(test::as_file(kNames[choice % 4], test::text_of(data, size - 1)),
                         choice >= 128, kTypes[choice / 4 % 4]);
  });
}
