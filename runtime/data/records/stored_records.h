// The tokens of many records in one file of the cache: the tokens, then an index, then a footer.
#pragma once

#include <deque>
#include <span>

#include "runtime/data/records/record_encoder.h"
#include "runtime/files/watched_file.h"

namespace weft {

// One record, in the index.
struct RecordSpan {
  int64_t first = 0;  // Its place among all tokens.
  int32_t length = 0;
  // The first marked token that has another before it to be predicted from, or else `length`.
  int32_t first_target = 0;
};

struct StoreFooter {
  int64_t tokens = 0;
  int64_t records = 0;
  int64_t indexed = 0;       // All records, or none: documents are one stream, and need no index.
  int64_t width = 0;         // The bytes of a MarkedToken.
  uint64_t fingerprint = 0;  // Of all tokens.
  uint64_t checksum = 0;     // Of the index and the members above.
};

class StoredRecords {
 public:
  // Null for a file that is missing or damaged.
  static std::unique_ptr<StoredRecords> open(const std::filesystem::path& path);
  explicit StoredRecords(const std::filesystem::path& path);

  int64_t tokens() const { return footer_.tokens; }
  int64_t records() const { return footer_.records; }
  // The same for the same tokens, whatever files they came from.
  uint64_t fingerprint() const { return footer_.fingerprint; }
  std::span<const RecordSpan> index() const;
  // Safe to call from several threads.
  std::vector<MarkedToken> read(int64_t first, int64_t count) const;

 private:
  // Only the index is read through the mapping. Mapped tokens would count as the process's memory.
  WatchedFile file_;
  StoreFooter footer_;
};

// The file appears at commit(), or not at all.
class RecordStoreWriter {
 public:
  RecordStoreWriter(const std::filesystem::path& path, int64_t vocabulary, bool has_index);

  void add(std::span<const MarkedToken> record);
  int64_t tokens() const { return footer_.tokens; }
  void commit();

 private:
  void write(std::string_view bytes);

  AtomicFile file_;
  bool has_index_;
  StoreFooter footer_;
  std::string unwritten_;
  std::deque<RecordSpan> index_;
};

}  // namespace weft
