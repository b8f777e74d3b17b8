#include "runtime/data/text/tokenize.h"

#include <algorithm>
#include <regex>

#include "layouts/messages.h"
#include "runtime/data/text/encode_texts.h"
#include "runtime/data/text/text_files.h"
#include "runtime/data/text/token_formats.h"

namespace weft {
namespace {

namespace fs = std::filesystem;

// Fills one file after the other, each with up to `most` tokens.
class ShardWriter {
 public:
  ShardWriter(std::function<fs::path(int64_t)> path_of, int width, int64_t most)
      : path_of_(std::move(path_of)), width_(width), most_(most) {
    start();
  }

  void append(std::string_view tokens) {
    while (!tokens.empty()) {
      if (count_ == most_) finish(), start();
      const int64_t count = std::min(most_ - count_, std::ssize(tokens) / width_);
      file_->append(tokens.substr(0, count * width_));
      tokens.remove_prefix(count * width_);
      count_ += count;
    }
  }

  int64_t finish() {
    file_->overwrite(0, llm_c_header(width_, static_cast<int32_t>(count_)));
    file_->commit();
    return shards_;
  }

 private:
  void start() {
    file_ = std::make_unique<AtomicFile>(path_of_(shards_++));
    file_->append(llm_c_header(width_, 0));
    count_ = 0;
  }

  std::function<fs::path(int64_t)> path_of_;
  int width_;
  int64_t most_;
  std::unique_ptr<AtomicFile> file_;
  int64_t count_ = 0;
  int64_t shards_ = 0;
};

// Keeps the shards hidden until all are written, so that nobody trains on half a corpus.
class ShardFolder {
 public:
  ShardFolder(const fs::path& out, const Names& prefixes)
      : out_(out), hidden_(out / fmt::format(".{}.partial", prefixes[0])) {
    std::error_code error;
    fs::remove_all(hidden_, error);  // Of an attempt that was killed.
    if (fs::create_directories(out, error); error)
      refuse("cannot make the folder {}: {}", out.string(), error.message());
    const std::regex shard(R"((.*)_\d{6}\.bin)");
    for (const auto& entry : list_folder(out)) {
      const std::string name = entry.path().filename().string();
      if (std::smatch match;
          std::regex_match(name, match, shard) && std::ranges::count(prefixes, match.str(1)) > 0) {
        refuse("{} is there already. Remove the earlier shards, or give another --out",
               entry.path().string());
      }
    }
    if (fs::create_directory(hidden_, error); error)
      refuse("cannot write to the folder {}: {}", out.string(), error.message());
  }
  ~ShardFolder() {
    std::error_code ignored;
    fs::remove_all(hidden_, ignored);
  }
  ShardFolder(const ShardFolder&) = delete;
  ShardFolder& operator=(const ShardFolder&) = delete;

  fs::path path_of(const std::string& prefix, int64_t shard) const {
    // A seventh digit would spoil the order of the names.
    if (shard > 999'999) refuse("that makes more than a million shards; raise --shard-tokens");
    return hidden_ / fmt::format("{}_{:06}.bin", prefix, shard);
  }

  void publish() const {
    for (const auto& entry : list_folder(hidden_)) {
      std::error_code error;
      if (fs::rename(entry, out_ / entry.path().filename(), error); error)
        fail("cannot move {}: {}", entry.path().string(), error.message());
    }
  }

 private:
  fs::path out_;
  fs::path hidden_;
};

}  // namespace

Tokenized tokenize(const TokenizeRequest& request, const Tokenizer& tokenizer) {
  const fs::path& out = request.out;
  const TextFiles texts = find_text_files(request.texts, {.only_texts = true});
  std::error_code missing;
  const bool from_folder = fs::is_directory(request.texts);
  constexpr const char* kPrefixes[] = {"test", "val", "train", "tokens"};
  constexpr const char* kSplits[] = {"test split", "validation split", "training split", "text"};
  Names prefixes;
  int64_t all_bytes = 0;
  for (const auto& [role, files] : texts.by_role) {
    const std::string name = request.texts.filename().string();
    prefixes.push_back(from_folder ? kPrefixes[static_cast<int>(role)]
                                   : name.substr(0, name.rfind(extension_of(name))));
    if (from_folder)
      request.note(split_note(kSplits[static_cast<int>(role)], paths_of(files), request.texts));
    for (const std::string& note : notes_on_texts(files, request.texts)) request.note(note);
    for (const TextFile& file : files) {
      all_bytes += InputFile(file.path).size();
      if (fs::equivalent(file.path, out, missing))
        refuse("the token file {} would replace its own text", out.string());
    }
  }
  for (const std::string& note : texts.passed_over.notes(request.texts)) request.note(note);

  std::optional<ShardFolder> folder;
  if (request.shard_tokens || !out.has_filename() || fs::is_directory(out, missing) ||
      (from_folder && (out.extension() != ".bin" || prefixes.size() > 1))) {
    folder.emplace(out, prefixes);
  }
  Tokenized result;
  int64_t done_bytes = 0;
  auto prefix = prefixes.begin();
  for (const auto& split : texts.by_role) {
    const auto path_of = [&](int64_t shard) {
      return folder ? folder->path_of(*prefix, shard) : out;
    };
    const int width = token_width(tokenizer);
    ShardWriter writer(path_of, width,
                       folder ? request.shard_tokens.value_or(kUsualShardTokens) : INT32_MAX);
    encode_texts(paths_of(split.second), tokenizer, [&](const EncodedPiece& piece) {
      result.tokens += std::ssize(piece.tokens) / width;
      if (!folder && result.tokens > INT32_MAX) {
        refuse("{} has more than the 2^31 tokens that one file holds. Give a folder as --out",
               request.texts.string());
      }
      writer.append(piece.tokens);
      done_bytes += piece.file_bytes;
      request.progress(static_cast<double>(done_bytes) / static_cast<double>(all_bytes),
                       result.tokens);
    });
    const int64_t shards = writer.finish();
    result.shards += folder ? shards : 0;
    ++prefix;
  }
  if (folder) folder->publish();
  return result;
}

}  // namespace weft
