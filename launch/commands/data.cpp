// weft data fetch, and weft data tokenize
#include "launch/command.h"
#include "layouts/messages.h"
#include "runtime/data/fetch.h"
#include "runtime/data/text/tokenize.h"
#include "runtime/files/progress_bar.h"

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

int run_tokenize(Cluster& cluster, const Invocation& invocation) {
  cluster.together([&] {
    if (cluster.rank() != 0) return;
    std::optional<ProgressBar> progress(std::in_place, "tokenized", "tokens");
    TokenizeRequest request{
        .texts = invocation.get("TEXT"),
        .out = invocation.get("--out"),
        .note = [](const std::string& note) { fmt::print(stderr, "note: {}\n", note); },
        .progress = [&](double share, int64_t tokens) { progress->show(share, tokens); }};
    if (invocation.has("--shard-tokens"))
      request.shard_tokens =
          parse_count(invocation.get("--shard-tokens"), "--shard-tokens", 1, INT32_MAX);
    const Tokenized done = tokenize(request, Tokenizer::load(invocation.get("--tokenizer")));
    progress.reset();
    fmt::print("wrote {} tokens to {}{}\n", format_count(done.tokens), request.out.string(),
               done.shards == 0 ? ""
                                : fmt::format(", in {} shard{}", format_count(done.shards),
                                              done.shards > 1 ? "s" : ""));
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
          .summary = "Turns texts into token files, which train without fitting in memory",
          .examples = {"data tokenize book.txt --tokenizer gpt2/ --out book.bin",
                       "data tokenize corpus/ --tokenizer gpt2/ --out shards/"},
          .arguments = {{"TEXT", "PATH", "A text, gzipped or not, or a folder of texts", true},
                        {"--tokenizer", "PATH",
                         "A tokenizer.json, a model folder, or a model's name on the Hub", true},
                        {"--out", "PATH", "The token file to write, or a folder for shards", true},
                        {"--shard-tokens", "N", "Tokens in each shard (default 100000000)"}},
          .run = run_tokenize};
}

}  // namespace weft
