// Writes image data again in another format, for tests/benchmarks/input.
#include "layouts/messages.h"
#include "tests/runtime/data/reading.h"
#include "tests/support/support.h"

int main(int argc, char** argv) try {
  using namespace weft;
  using namespace weft::test;
  if (argc != 6) refuse("usage: convert_images DATA idx|csv|caffe|caffe2|png EXAMPLES COPIES OUT");
  const auto dataset = open_image_data(argv[1]);
  const std::string format = argv[2];
  for (const Split split : {Split::train, Split::test}) {
    const bool train = split == Split::train;
    const Images images = images_of(*dataset, split, train ? std::stoll(argv[3]) : 1000);
    const int copies = train ? std::stoi(argv[4]) : 1;
    const std::filesystem::path out = std::filesystem::path(argv[5]) / (train ? "train" : "test");
    if (format == "idx") {
      write_idx(out, images);
    } else if (format == "csv") {
      write_file(out.string() + ".csv", csv(images));
    } else if (format == "png") {
      write_class_folders(out, images, copies);
    } else {
      write_lmdb(out, images, format == "caffe" ? Records::caffe : Records::caffe2, copies);
    }
  }
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
