// Model folders and settings files in the forms that people save. The losses are transformers',
// from tests/reference/make_folders.py.
#include "layouts/messages.h"
#include "runtime/data/tokenizers/tokenizer.h"
#include "runtime/files/safetensors.h"
#include "tests/models/runs.h"
#include "tests/runtime/data/samples.h"

namespace weft::test {
namespace {

namespace fs = std::filesystem;
using testing::HasSubstr;

constexpr const char* kEmbedding = "transformer.wte.weight";
constexpr const char* kHead = "lm_head.weight";

struct WholeTensor {
  std::vector<int64_t> shape;
  std::vector<float> values;
};
using Tensors = std::map<std::string, WholeTensor>;

Tensors read_tensors(const fs::path& path) {
  const TensorFiles files(path);
  Tensors tensors;
  for (const std::string& name : files.names()) {
    const int64_t count = files.find(name)->elements();
    tensors[name] = {files.find(name)->shape, std::vector<float>(count)};
    files.read(name, {count}, {{0, count}}, tensors[name].values);
  }
  return tensors;
}

void write_tensors(const fs::path& path, const Tensors& tensors) {
  std::vector<TensorEntry> entries;
  for (const auto& [name, tensor] : tensors) entries.push_back({name, "F32", tensor.shape});
  SafetensorsWriter writer(path, entries);
  for (const auto& entry : tensors) writer.append(std::as_bytes(std::span(entry.second.values)));
  writer.commit();
}

class Folders : public Runs {
 protected:
  Folders() { tensors.erase(kHead); }

  static Json json_at(const fs::path& path) { return Json::parse(read_file(path)); }
  // Writes the members as they are now.
  std::string save(const std::string& name = "model") const {
    write_file(scratch / name / "config.json", config.dump());
    write_file(scratch / name / "tokenizer.json", tokenizer.dump());
    write_tensors(scratch / name / "model.safetensors", tensors);
    return quote(scratch / name);
  }
  double loss_of(const std::string& model, const std::string& data = "") const {
    return Json::parse(output_of(weft() + "eval --device cpu --json --from " + model + " --data " +
                                 (data.empty() ? quote(corpus) : data)))
        .at("loss");
  }
  void expect_loss(const std::string& model, const Json& loss) const {
    EXPECT_NEAR(loss_of(model), loss.get<double>(), 2e-6) << model;
  }
  std::string exported(const std::string& model) const {
    output_of(weft() + "export --from " + model + " --to " + quote(scratch / "exported"));
    return quote(scratch / "exported");
  }
  std::string barely_trained(const std::string& model, const std::string& more = "") {
    return train(weft() + "train --device cpu --steps 1 --lr 0 --init " + model + " --data " +
                 quote(corpus) + more)
        .folder;
  }
  static Outcome generate(const std::string& model, const std::string& prompt) {
    return run(weft() + "generate --device cpu --tokens 3 --from " + model + " --prompt " +
               quote(prompt));
  }
  void make_likeliest(int token) {
    tensors["transformer.ln_f.weight"].values.assign(8, 0);
    tensors["transformer.ln_f.bias"].values.assign(8, 1);
    std::fill_n(tensors[kEmbedding].values.begin() + 8 * token, 8, 3);
  }

  fs::path source = source_path("tests/reference/folders");
  fs::path corpus = source_path("tests/reference/gpt/text.txt");
  Json expected = json_at(source / "case.json");
  Json config = json_at(source / "config.json");
  Json tokenizer = json_at(source / "tokenizer.json");
  Tensors tensors = read_tensors(source / "weights.safetensors");
  WholeTensor own_head = tensors.at(kHead);
};

TEST_F(Folders, WrappersAreSeenThrough) {
  const Tensors plain = tensors;
  for (const char* prefix : {"", "_orig_mod.", "module._orig_mod.", "model."}) {
    tensors.clear();
    for (const auto& [name, tensor] : plain) tensors[prefix + name] = tensor;
    expect_loss(save(), expected["plain"]);
  }
  tensors.clear();
  for (auto [name, tensor] :
       std::vector<std::pair<std::string, WholeTensor>>(plain.begin(), plain.end())) {
    if (name.starts_with("transformer.h.0.")) name.insert(16, "_checkpoint_wrapped_module.");
    tensors[name] = tensor;
  }
  expect_loss(save(), expected["plain"]);
}

TEST_F(Folders, ATiedHeadMayHaveEitherNameOrBoth) {
  tensors[kHead] = tensors[kEmbedding];
  expect_loss(save(), expected["plain"]);
  exported(save());
  EXPECT_FALSE(read_tensors(scratch / "exported").contains(kHead));
  tensors.erase(kEmbedding);
  expect_loss(save(), expected["plain"]);
}

TEST_F(Folders, AnUntiedHeadIsUsedSaidOrNot) {
  tensors[kHead] = own_head;
  expect_loss(save(), expected["untied"]);
  expect_loss(save() + " --mesh all:2 --layout vocab:all", expected["untied"]);
  expect_loss(exported(barely_trained(save())), expected["untied"]);
  EXPECT_EQ(json_at(scratch / "exported/config.json").at("tie_word_embeddings"), false);
  config["tie_word_embeddings"] = false;
  expect_loss(save(), expected["untied"]);
  tensors.erase(kHead);
  expect_refusal(weft() + "eval --from " + save() + " --data " + quote(corpus),
                 {"no tensor 'lm_head"});
}

TEST_F(Folders, BertsHeadMayBeUntiedToo) {
  const std::string folder =
      exported(train(weft() + "train --model bert-mini --device cpu --steps 1" + text).folder);
  const double tied = loss_of(folder);
  Tensors weights = read_tensors(scratch / "exported");
  const auto loss_with_head = [&](float factor) {
    WholeTensor& head = weights["cls.predictions.decoder.weight"] =
        weights.at("bert.embeddings.word_embeddings.weight");
    for (float& value : head.values) value *= factor;
    write_tensors(scratch / "exported/model.safetensors", weights);
    return loss_of(folder);
  };
  EXPECT_NEAR(loss_with_head(1.000001F), tied, 1e-5);
  std::ranges::fill(weights.at("cls.predictions.bias").values, 0);
  EXPECT_NEAR(loss_with_head(0), std::log(256), 1e-5);
}

TEST_F(Folders, ActivationsAndSizesHaveAliases) {
  config["num_attention_heads"] = config["n_head"];
  config.erase("n_head");
  for (const auto& [name, loss] : expected["activations"].items()) {
    config["activation_function"] = name;
    expect_loss(save(), loss);
  }
  expect_loss(exported(save()), expected["activations"]["swish"]);
  config["activation_function"] = "mish";
  expect_refusal(weft() + "export --to x --from " + save(), {"mish"});
}

TEST_F(Folders, ATokenizerMayBeInItsOlderFiles) {
  const std::string model = save();
  write_file(scratch / "model/tokenizer_config.json", R"({"add_prefix_space": true})");
  EXPECT_THAT(Tokenizer::load(scratch / "model").encode("the"), testing::ElementsAre(220, 257));
  fs::remove(scratch / "model/tokenizer_config.json");
  fs::remove(scratch / "model/tokenizer.json");
  write_file(scratch / "model/vocab.json", tokenizer["model"]["vocab"].dump());
  write_file(scratch / "model/merges.txt",
             "\xEF\xBB\xBF#version: 0.2\r\nt h\r\nth e\r\ne r\r\n\r\n");
  expect_loss(model, expected["plain"]);
  expect_loss(exported(barely_trained(model)), expected["plain"]);
  EXPECT_EQ(read_file(scratch / "exported/merges.txt"), read_file(scratch / "model/merges.txt"));
  write_file(scratch / "model/added_tokens.json", R"({"<pad>": 260})");
  EXPECT_THAT(Tokenizer::load(scratch / "model").encode("the<|endoftext|><pad>"),
              testing::ElementsAre(257, 259, 260));
  write_file(scratch / "model/tokenizer_config.json", R"({"tokenizer_class": "Qwen2Tokenizer"})");
  EXPECT_THAT(error_of([&] { Tokenizer::load(scratch / "model"); }), HasSubstr("Qwen2"));
  write_file(scratch / "bert/vocab.txt", "[UNK]\n[MASK]\ncafe\n##s\n");
  EXPECT_THAT(Tokenizer::load(scratch / "bert").encode("Cafés [MASK] x"),
              testing::ElementsAre(2, 3, 1, 0));
}

TEST_F(Folders, AVocabularyOf256UsesItsTokenizer) {
  config["vocab_size"] = 256;
  tensors[kEmbedding].shape[0] = 256;
  tensors[kEmbedding].values.resize(256 * 8);
  tokenizer["model"]["merges"] = tokenizer["added_tokens"] = Json::array();
  for (const char* token : {"th", "the", "er", "<|endoftext|>"})
    tokenizer["model"]["vocab"].erase(token);
  expect_loss(save(), expected["vocab256"]);
  make_likeliest(0);
  EXPECT_EQ(generate(save(), "a").out, "a!!!\n");
}

TEST_F(Folders, TheHubsCacheGivesItsSnapshot) {
  save("models--org--name/blobs");
  const fs::path cache = scratch / "models--org--name";
  for (const char* commit : {"0a", "1b"}) fs::create_directories(cache / "snapshots" / commit);
  for (const char* name : {"config.json", "tokenizer.json", "model.safetensors"})
    fs::create_symlink(fs::path("../../blobs") / name, cache / "snapshots/1b" / name);
  expect_refusal(weft() + "export --to x --from " + quote(cache), {"no refs/main", "0a, 1b"});
  write_file(cache / "refs/main", "1b\n");
  expect_loss(quote(cache), expected["plain"]);
  expect_loss(barely_trained(quote(cache)), expected["plain"]);
}

TEST_F(Folders, EndTokensStopAndAreKept) {
  make_likeliest(5);
  EXPECT_EQ(generate(save(), "a").out, "a&&&\n");
  config["eos_token_id"] = {4, 5};
  config["pad_token_id"] = 6;
  const std::string run = barely_trained(save());
  fs::remove_all(scratch / "model");
  EXPECT_EQ(generate(run, "a").out, "a\n");
  exported(run);
  for (const char* key : {"bos_token_id", "eos_token_id", "pad_token_id"})
    EXPECT_EQ(json_at(scratch / "exported/config.json").at(key), config[key]);
  config["eos_token_id"] = 4;
  write_file(scratch / "model/generation_config.json", R"({"eos_token_id": [5]})");
  EXPECT_EQ(generate(exported(save()), "a").out, "a\n");
}

TEST_F(Folders, HalfACharacterIsReplaced) {
  make_likeliest(tokenizer["model"]["vocab"].at("ã"));  // Byte E3, the first of three.
  EXPECT_EQ(generate(save(), "a").out, "a\uFFFD\uFFFD\uFFFD\n");
}

TEST_F(Folders, ALongPromptUsesThePositionsOrIsSaidToBeCut) {
  const std::string run = barely_trained(save(), " --set context=4");
  const std::string prompt = "a loom and a spindle of wool";
  const Outcome whole = generate(run, prompt);
  EXPECT_EQ(whole.out, generate(save(), prompt).out);
  EXPECT_THAT(whole.err, testing::Not(HasSubstr("dropped")));
  EXPECT_THAT(generate(run, std::string(40, 'a')).err, HasSubstr("the first 8 are dropped"));
}

TEST_F(Folders, TokenFilesGiveTheLossOfTheirText) {
  std::vector<int32_t> ids = Tokenizer::load(source).encode(read_file(corpus));
  ASSERT_EQ(ids.size(), expected["tokens"]);
  ids.erase(ids.begin(), ids.begin() + std::ssize(ids) * 9 / 10);
  write_file(scratch / "megatron/val_text_document.bin", packed(ids, 4));
  write_file(scratch / "megatron/val_text_document.idx",
             megatron_index(4, 4, {static_cast<int32_t>(ids.size())}));
  write_file(scratch / "npy/shard_val_000000.npy", npy("<u2", {std::ssize(ids)}, packed(ids, 2)));
  write_file(scratch / "raw/val.bin", packed(ids, 4));
  for (const std::string& data : {quote(scratch / "megatron"), quote(scratch / "npy"),
                                  quote(scratch / "raw") + " --token-type uint32"})
    EXPECT_NEAR(loss_of(save(), data), expected["plain"].get<double>(), 2e-6) << data;
  expect_refusal(on_ranks(2) + weft() + "eval --device cpu --from " + save() + " --data " +
                     quote(scratch / "raw"),
                 {"--token-type uint32"});
}

TEST_F(Folders, SettingsAndClusterFilesMayHaveAnyLineEnds) {
  const std::string settings = "# A comment.\nmodel: \"mlp\"\n# Another.\nbatch: 24\n";
  const auto plan_with = [&](const char* option, const std::string& content) {
    write_file(scratch / "file.txtpb", content);
    return output_of(weft() + "plan --json " + option + quote(scratch / "file.txtpb"));
  };
  const std::string cluster =
      "preset: \"h100:2x8\"\n# A comment.\nbetween_nodes { bandwidth: 1e9 }\n";
  for (const auto& [option, clean] : {std::pair("--cluster h100:1x2 --config ", settings),
                                      std::pair("--model mlp --cluster ", cluster)}) {
    std::string returns = clean, wide = "\xFF\xFE";
    std::ranges::replace(returns, '\n', '\r');
    for (const char c : returns) wide += {c, '\0'};
    const std::string plan = plan_with(option, clean);
    EXPECT_EQ(plan_with(option, returns), plan);
    EXPECT_EQ(plan_with(option, wide), plan);
  }
}

}  // namespace
}  // namespace weft::test
