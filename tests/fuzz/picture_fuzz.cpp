// PNG, JPEG, BMP and WebP pictures with their EXIF data, as `weft predict` reads them.
#include "runtime/data/pictures/drawing.h"
#include "tests/fuzz/input_file.h"

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  using namespace weft;
  const std::string_view input = test::text_of(data, size);
  return test::unless_refused([&] {
    for (const float pixel :
         load_picture(test::as_file("picture", input), {28, 28, 1}, size % 2 == 0)) {
      if (!(pixel >= 0 && pixel < 1.001F)) std::abort();
    }
  });
}
