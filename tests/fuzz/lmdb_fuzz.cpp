// LMDB. An input is tried as a database, and as one of Caffe's or Caffe2's records.
#include "runtime/data/images/caffe_record.h"
#include "tests/fuzz/input_file.h"

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  using namespace weft;
  const std::string_view input = test::text_of(data, size);
  test::unless_refused([&] { parse_caffe_record(input, {}); });
  return test::unless_refused(
      [&] { test::read_image_ends(test::as_file("db/data.mdb", input).parent_path()); });
}
