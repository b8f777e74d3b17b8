#include "runtime/data/records/stored_records.h"

#include <algorithm>
#include <bit>
#include <cstring>

#include "layouts/box.h"
#include "layouts/messages.h"

namespace weft {
namespace {

template <class T>
std::string_view bytes_of_one(const T& value) {
  return {reinterpret_cast<const char*>(&value), sizeof value};
}

// The index starts at a multiple of 8 bytes.
int64_t start_of_index(const StoreFooter& footer) {
  return ceil_div(footer.tokens * footer.width + footer.appendix, 8) * 8;
}

template <class Index>
uint64_t checksum_of(StoreFooter footer, std::string_view appendix, const Index& index) {
  footer.checksum = 0;
  uint64_t hash = hash_bytes(appendix, hash_bytes(bytes_of_one(footer)));
  for (const RecordSpan& span : index) hash = hash_bytes(bytes_of_one(span), hash);
  return hash;
}

}  // namespace

std::unique_ptr<StoredRecords> StoredRecords::open(const std::filesystem::path& path) try {
  return std::make_unique<StoredRecords>(path);
} catch (const InputError&) {
  return nullptr;
}

StoredRecords::StoredRecords(const std::filesystem::path& path)
    : file_(path, WatchedFile::Access::map) {
  const int64_t body = file_.size() - int64_t{sizeof footer_};
  const auto require = [&](bool sound) {
    if (!sound) refuse("{} is damaged. Remove it, and it is made again", path.string());
  };
  require(body >= 0 && body % 8 == 0);
  file_.read(body, &footer_, sizeof footer_);
  require(footer_.indexed >= 0 && footer_.indexed <= body / int64_t{sizeof(RecordSpan)});
  const int64_t start = body - footer_.indexed * int64_t{sizeof(RecordSpan)};
  require(footer_.tokens >= 0 && footer_.tokens <= start && footer_.width >= 0 &&
          footer_.width <= int64_t{sizeof(MarkedToken)} && footer_.appendix >= 0 &&
          footer_.appendix <= start && start == start_of_index(footer_));
  require(checksum_of(footer_, appendix(), index()) == footer_.checksum);
}

std::string_view StoredRecords::appendix() const {
  return file_.bytes().substr(footer_.tokens * footer_.width, footer_.appendix);
}

std::span<const RecordSpan> StoredRecords::index() const {
  const std::string_view bytes = file_.bytes();
  const auto* end = reinterpret_cast<const RecordSpan*>(&bytes[bytes.size() - sizeof footer_]);
  return {end - footer_.indexed, end};
}

std::vector<MarkedToken> StoredRecords::read(int64_t first, int64_t count) const {
  const int64_t width = footer_.width;
  std::string bytes(count * width, '\0');
  file_.read(first * width, bytes.data(), std::ssize(bytes));
  std::vector<MarkedToken> tokens(count);
  for (int64_t i = 0; i < count; ++i) std::memcpy(&tokens[i].bits, &bytes[i * width], width);
  return tokens;
}

RecordStoreWriter::RecordStoreWriter(const std::filesystem::path& path, int64_t vocabulary,
                                     bool has_index)
    : file_(path), has_index_(has_index) {
  const MarkedToken largest = MarkedToken::of(static_cast<int32_t>(vocabulary - 1), true);
  footer_.width = ceil_div(static_cast<int64_t>(std::bit_width(largest.bits)), 8);
}

void RecordStoreWriter::write(std::string_view bytes) {
  constexpr size_t kWriteBytes = 1 << 20;
  unwritten_ += bytes;
  if (unwritten_.size() < kWriteBytes) return;
  file_.append(unwritten_);
  unwritten_.clear();
}

void RecordStoreWriter::add(std::span<const MarkedToken> record, std::string_view label) {
  if (has_index_) {
    const auto target = std::ranges::find_if(record.subspan(1), &MarkedToken::marked);
    index_.push_back({footer_.tokens, static_cast<int32_t>(record.size()),
                      static_cast<int32_t>(target - record.begin())});
  }
  for (const MarkedToken& token : record) write(bytes_of_one(token.bits).substr(0, footer_.width));
  footer_.fingerprint = hash_bytes(bytes_of(record), footer_.fingerprint);
  if (!label.empty()) footer_.fingerprint = hash_bytes(label, footer_.fingerprint);
  footer_.tokens += std::ssize(record);
  ++footer_.records;
}

void RecordStoreWriter::commit(std::string_view appendix) {
  footer_.appendix = std::ssize(appendix);
  write(appendix);
  write(std::string(start_of_index(footer_) - footer_.tokens * footer_.width - footer_.appendix,
                    '\0'));
  for (const RecordSpan& span : index_) write(bytes_of_one(span));
  footer_.indexed = std::ssize(index_);
  footer_.checksum = checksum_of(footer_, appendix, index_);
  write(bytes_of_one(footer_));
  file_.append(unwritten_);
  file_.commit();
}

}  // namespace weft
