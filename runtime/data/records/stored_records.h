// The tokens of many records in one file of the cache: the tokens, an appendix, an index and a
// footer.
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

  // Of a record of TwoTexts.
  bool has_second_text() const { return first_target < length; }
  int64_t in_first_text() const { return first_target - 1; }
  int64_t in_second_text() const { return has_second_text() ? length - first_target - 1 : 0; }
};

struct StoreFooter {
  int64_t tokens = 0;
  int64_t records = 0;
  int64_t indexed = 0;       // All records, or none: documents are one stream, and need no index.
  int64_t width = 0;         // The bytes of a MarkedToken.
  int64_t appendix = 0;      // Its bytes.
  uint64_t fingerprint = 0;  // Of all tokens and labels.
  uint64_t checksum = 0;     // Of the appendix, the index and the members above.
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
  // The RecordLabels, if there are any.
  std::string_view appendix() const;
  // Safe to call from several threads.
  std::vector<MarkedToken> read(int64_t first, int64_t count) const;

 private:
  // Only the index and the appendix are read through the mapping. Mapped tokens would count as the
  // process's memory.
  WatchedFile file_;
  StoreFooter footer_;
};

// The file appears at commit(), or not at all.
class RecordStoreWriter {
 public:
  RecordStoreWriter(const std::filesystem::path& path, int64_t vocabulary, bool has_index);

  // The label only goes into the fingerprint.
  void add(std::span<const MarkedToken> record, std::string_view label);
  int64_t tokens() const { return footer_.tokens; }
  void commit(std::string_view appendix);

 private:
  void write(std::string_view bytes);

  AtomicFile file_;
  bool has_index_;
  StoreFooter footer_;
  std::string unwritten_;
  std::deque<RecordSpan> index_;
};

}  // namespace weft
