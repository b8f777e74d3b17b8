// fuzz_seeds FOLDER writes sound inputs into FOLDER/TARGET/, for the fuzzers to start from.
#include "layouts/messages.h"
#include "runtime/files/files.h"
#include "tests/runtime/data/samples.h"
#include "tests/support/support.h"

int main(int argc, char** argv) try {
  using namespace weft;
  using namespace weft::test;
  if (argc != 2) refuse("Usage: fuzz_seeds FOLDER");
  int count = 0;
  const auto seed = [&](const char* target, const std::string& content) {
    write_file(fmt::format("{}/{}/seed{}", argv[1], target, ++count), content);
  };
  for (const ImageShape shape : {ImageShape{3, 3, 1}, ImageShape{4, 4, 3}}) {
    const Images images = random_images(4, shape, 3, 0);
    const std::string labels = big_endian(idx_labels(images).size(), 1) + idx_labels(images);
    seed("idx", labels + idx_images(images));
    seed("idx", labels + gzip(idx_images(images)));
    seed("csv", csv(images));
    for (const char* padding : {"", "x"}) {
      seed("picture", png(shape, images.pixels[0]) + padding);
      seed("picture", jpeg(shape, images.pixels[0], 6) + padding);
    }
    seed("lmdb", caffe_datum(images, 0));
    seed("lmdb", caffe2_tensors(images, 0));
  }
  for (const Records records : {Records::caffe, Records::caffe_encoded, Records::caffe2}) {
    const ScratchFolder folder;
    write_lmdb(folder.path(), random_images(3, {records == Records::caffe ? 900 : 3, 3, 1}, 3, 0),
               records, records == Records::caffe2 ? 30 : 1);
    seed("lmdb", read_file(folder / "data.mdb"));
  }
  seed("csv", "Title\r\n\"\";a;b;c;d;Class\r\n0;1,5;2;3;4;cat\r\n1;0;0;0;9;dog\r\n");
  seed("tokens", std::string(bytes_of(std::array<int32_t, 276>{20240520, 1, 40})));
  for (const char* type : {"<f4", ">i4", "<u4"})
    seed("npy", npy(type, {2, 1, 3}, std::string(24, 0)));
  seed("tokens", gzip("Some words, enough for a few examples of each split."));
  seed("safetensors",
       R"({"__metadata__":{"a":"b"},"w":{"dtype":"F16","shape":[2,3,4],"data_offsets":[0,48]}})");
  seed("safetensors", R"({"weight_map":{"w":"shard"}})");
  const std::string added =
      R"({"added_tokens":[{"id":5,"content":"<m>","lstrip":true,"rstrip":true,"single_word":true}],)";
  const std::string text = '\0' + std::string("ab abb  <m> É中's!");
  seed(
      "tokenizer",
      added +
          R"("pre_tokenizer":{"type":"ByteLevel"},"model":{"vocab":{"a":0,"b":1,"ab":2,"bb":3},"merges":["a b",["b","b"]]}})" +
          text);
  seed("tokenizer",
       added +
           R"("normalizer":{"type":"BertNormalizer"},"pre_tokenizer":{"type":"BertPreTokenizer"},)"
           R"("model":{"type":"WordPiece","vocab":{"[UNK]":0,"a":1,"##b":2}}})" +
           text);
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
