// weft data fetch, and weft data tokenize
#include "launch/command.h"
#include "layouts/messages.h"
#include "runtime/data/fetch.h"
#include "runtime/data/tokenizers/tokenizer.h"

namespace weft {
namespace {

Names known_names() {
  Names names;
  for (const RemoteDataset& dataset : remote_datasets()) names.push_back(dataset.name);
  return names;
}

int fetch(Cluster& cluster, const Invocation& invocation) {
  const std::string name = invocation.get("NAME");
  const RemoteDataset* dataset = find_remote_dataset(name);
  if (dataset == nullptr)
    refuse("there is no data set '{}'. {}", name, suggest(name, known_names()));
  FetchOptions options = fetch_options_from_environment();
  options.verify = true;
  if (invocation.has("--cache")) options.cache = invocation.get("--cache");
  if (invocation.has("--mirror")) options.mirrors = invocation.arguments.at("--mirror");
  std::filesystem::path folder;
  cluster.together([&] {
    if (cluster.local_rank() == 0) folder = fetch_dataset(*dataset, options);
  });
  if (cluster.rank() == 0) fmt::print("{}\n", folder.string());
  return 0;
}

int tokenize(Cluster& cluster, const Invocation& invocation) {
  cluster.together([&] {
    if (cluster.rank() != 0) return;
    const std::string out = invocation.get("--out");
    const int64_t count =
        tokenize_file(invocation.get("TEXT"), Tokenizer::load(invocation.get("--tokenizer")), out);
    fmt::print("wrote {} tokens to {}\n", format_count(count), out);
  });
  return 0;
}

}  // namespace

Command fetch_command() {
  return {
      .name = "data fetch",
      .summary = "Downloads a known data set, checks it, and prints its folder",
      .examples = {"data fetch mnist",
                   "data fetch fashion-mnist --cache /scratch/weft --mirror file:///mnt/datasets"},
      .arguments = {{"NAME", "NAME", join(known_names(), " or "), true},
                    {"--cache", "DIR",
                     "Where data sets are kept (default: $WEFT_CACHE_DIR, or ~/.cache/weft)"},
                    {"--mirror", "URL",
                     "Download from here instead; repeats (default: $WEFT_DATA_MIRRORS)"}},
      .run = fetch};
}

Command tokenize_command() {
  return {.name = "data tokenize",
          .summary = "Turns a text into a token file, which trains without fitting in memory",
          .examples = {"data tokenize book.txt --tokenizer gpt2/ --out book.bin"},
          .arguments = {{"TEXT", "FILE", "A UTF-8 text, gzipped or not", true},
                        {"--tokenizer", "PATH", "A tokenizer.json, or a model folder that has one",
                         true},
                        {"--out", "FILE", "The token file to write, in llm.c's format", true}},
          .run = tokenize};
}

}  // namespace weft
