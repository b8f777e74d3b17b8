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
  seed("tokens", std::string(bytes_of(std::array<int32_t, 276>{20240520, 1, 40})) + '\0');
  const std::vector<int32_t> tokens(40, 7);
  for (const char choice : {'\x00', '\x08', '\x8C'}) seed("tokens", packed(tokens, 8) + choice);
  seed("tokens", npy("<i4", {40}, packed(tokens, 4)) + '\x02');
  seed("tokens", "\xFF\xFE" + packed(std::vector<int32_t>(40, 'a'), 2) + '\x01');
  seed("tokens", "text,label\na,b\n\x01");
  for (const auto& [type, width] : {std::pair(8, 2), std::pair(4, 4)})
    seed("megatron",
         packed({40 * width}, 1) + packed(tokens, width) + megatron_index(type, width, {9, 31}));
  seed("cifar", "\x04" + std::string("a\nb\n") + cifar(random_images(2, {32, 32, 3}, 2, 0), false));
  seed("cifar", "\x03" + std::string("a\nb") + cifar(random_images(2, {32, 32, 3}, 2, 0), true));
  for (const auto& entry : list_folder(source_path("tests/reference/pictures")))
    seed("picture", read_file(entry));
  seed("picture", bmp(2, 4, 8, 1, {}, {0, 99}, packed({0, 3, 1, 0, 1, 0, 0, 2, 1, 1, 2, 1}, 1)));
  seed("picture", bmp(1, 2, 32, 3, {0xFF, 0xF00, 0xF000, 0xF0000}, {}, "12345678"));
  const std::string settings =
      R"({"added_tokens_decoder":{"4":{"content":"<m>"}},"eos_token":"b"})";
  const std::string zero(1, '\0');
  seed("vocabulary", join({R"({"a":0,"b":1,"ab":2})", "#version: 0.2\na b\n", "", settings,
                           R"({"additional_special_tokens":["a"]})", R"({"<n>":5})"},
                          zero));
  seed("vocabulary", join({"", "", "[UNK]\na\n##b\n", settings}, zero));
  for (const char* type : {"<f4", ">i4", "<u4"})
    seed("npy", npy(type, {2, 1, 3}, std::string(24, 0)));
  seed("tokens", gzip("Some words, enough for a few examples of each split.") + '\x01');
  seed("records",
       "{\"text\":\"one \\u00e9\",\"x\":NaN}\n{\"text\":\"and some more, for the test split\"}" +
           zero);
  seed("records",
       std::string(R"([{"prompt":"a","completion":"b"},{"prompt":"c","response":"d"}])") + '\x0D');
  seed("records", std::string("title\r\nprompt;completion\r\n\"a\"\"\n\";b\r\nc;d\r\n") + '\x06');
  seed("records", gzip("prompt\tcompletion\n\"a\" b\tc\nd\te\n") + '\x03');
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
  for (const std::string family : {"llama2", "llama3", "mistral", "qwen"})
    seed("tokenizer",
         read_file(source_path("tests/reference/bpe/" + family + "/tokenizer.json")) + text);
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
