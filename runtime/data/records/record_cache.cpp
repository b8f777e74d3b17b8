#include "runtime/data/records/record_cache.h"

#include <sys/stat.h>

#include <future>

#include "layouts/messages.h"
#include "runtime/cluster/resources.h"
#include "runtime/data/fetch.h"
#include "runtime/data/records/record_labels.h"
#include "runtime/files/cache_lock.h"
#include "runtime/files/progress_bar.h"

namespace weft {
namespace {

// Raise it when the stored form changes, or when the same files and tokenizer give other tokens.
constexpr int kRecordCacheVersion = 2;

// Reading all of the files to hash them would take too long. The time of the last change to a
// file's inode also catches an edit that keeps its size and its date.
std::filesystem::path folder_in_cache(const std::vector<TextFile>& files,
                                      const RecordFields& fields, const RecordEncoder& encoder) {
  uint64_t key = hash_bytes(fmt::format("{} {}", kRecordCacheVersion, fields.description()),
                            encoder.fingerprint());
  for (const TextFile& file : files) {
    struct stat status {};
    if (stat(file.path.c_str(), &status) != 0)
      refuse("cannot open {}: {}", file.path.string(), describe_errno());
    key =
        hash_bytes(fmt::format("{} {} {}.{} {}.{}", std::filesystem::canonical(file.path).string(),
                               status.st_size, status.st_mtim.tv_sec, status.st_mtim.tv_nsec,
                               status.st_ctim.tv_sec, status.st_ctim.tv_nsec),
                   key);
  }
  const std::filesystem::path cache = fetch_options_from_environment().cache;
  if (cache.empty()) refuse("there is no folder for the tokens of records. Set WEFT_CACHE_DIR");
  return cache / "records" / fmt::format("{:016x}", key);
}

// One thread reads and writes. The others each tokenize a bundle of records at a time.
class RecordTokenizing {
 public:
  RecordTokenizing(const RecordFields& fields, const RecordEncoder& encoder, RecordStoreWriter& out)
      : fields_(fields), encoder_(encoder), out_(out) {}

  void run(const std::vector<TextFile>& files) {
    double all_bytes = 0;
    for (const TextFile& file : files) all_bytes += size_of_file(file);
    double bytes_done = 0;
    for (const TextFile& file : files) {
      const double bytes = size_of_file(file);
      const std::unique_ptr<RecordReader> reader = read_records(file, {fields_.names(), true});
      for (bool more = true; more;) {
        more = start_bundle(file, *reader);
        write_until(most_running_);
        progress_.show((bytes_done + bytes * reader->share_read()) / all_bytes, out_.tokens());
      }
      bytes_done += bytes;
    }
    write_until(0);
    out_.commit(fields_.kind() == RecordKind::labelled ? labels_.to_bytes() : "");
  }

 private:
  using Bundle = std::vector<std::pair<int64_t, Passage>>;  // With their lines.
  using Encoded = std::vector<std::pair<std::vector<MarkedToken>, std::string>>;  // With labels.

  static double size_of_file(const TextFile& file) {
    return static_cast<double>(InputFile(file.path).size());
  }

  template <class Work>
  static auto at_line(const TextFile& file, int64_t line, const Work& work) try {
    return work();
  } catch (const InputError& error) {
    refuse("{}: {}", place_in(file, line), error.what());
  }

  // False at the file's end.
  bool start_bundle(const TextFile& file, RecordReader& reader) {
    Bundle bundle;
    try {
      const bool more = fill(bundle, file, reader);
      launch(std::move(bundle), file);
      return more;
    } catch (const InputError&) {
      // An earlier record may be bad as well, and which one is named must not depend on timing.
      launch(std::move(bundle), file);
      write_until(0);
      throw;
    }
  }

  bool fill(Bundle& bundle, const TextFile& file, RecordReader& reader) {
    constexpr size_t kBundleBytes = 1 << 18;
    for (size_t bytes = 0; bytes < kBundleBytes;) {
      const std::optional<FileRecord> record = reader.next();
      if (!record) return false;
      Passage passage =
          at_line(file, record->line, [&] { return fields_.passage_of(record->fields); });
      if (!passage.label.empty())
        labels_.add(passage.label, [&] { return place_in(file, record->line); });
      bytes += sizeof passage + passage.prompt.size() + passage.text.size();
      for (const Message& message : passage.messages)
        bytes += sizeof message + message.content.size();
      bundle.emplace_back(record->line, std::move(passage));
    }
    return true;
  }

  void launch(Bundle bundle, const TextFile& file) {
    running_.push_back(std::async(std::launch::async, [this, &file, all = std::move(bundle)] {
      Encoded encoded;
      for (const auto& entry : all)
        encoded.emplace_back(
            at_line(file, entry.first, [&] { return encoder_.encode(entry.second); }),
            entry.second.label);
      return encoded;
    }));
  }

  // Writes the oldest bundles, until only so many are left.
  void write_until(size_t left) {
    for (; running_.size() > left; running_.pop_front()) {
      for (const auto& [tokens, label] : running_.front().get()) out_.add(tokens, label);
    }
  }

  const RecordFields& fields_;
  const RecordEncoder& encoder_;
  RecordStoreWriter& out_;
  RecordLabels labels_;
  size_t most_running_ = threads_for(0, {affinity()}, cpu_quota()) + 1;
  ProgressBar progress_{"tokenized", "tokens"};
  std::deque<std::future<Encoded>> running_;
};

}  // namespace

std::unique_ptr<StoredRecords> cached_records(const std::vector<TextFile>& files,
                                              const RecordFields& fields,
                                              const RecordEncoder& encoder) {
  const std::filesystem::path folder = folder_in_cache(files, fields, encoder);
  const std::filesystem::path path = folder / "tokens";
  if (auto stored = StoredRecords::open(path)) return stored;
  const Descriptor lock = lock_cache_folder(folder, "tokenizes the same records");
  if (auto stored = StoredRecords::open(path)) return stored;
  {
    RecordStoreWriter out(path, encoder.vocabulary(), fields.kind() != RecordKind::document);
    RecordTokenizing(fields, encoder, out).run(files);
  }
  return std::make_unique<StoredRecords>(path);
}

}  // namespace weft
