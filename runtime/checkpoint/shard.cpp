#include "runtime/checkpoint/shard.h"

#include <fmt/ranges.h>

#include <charconv>
#include <cstring>

#include "layouts/messages.h"
#include "runtime/files/safetensors.h"

namespace weft {
namespace {

namespace fs = std::filesystem;

// In the header's metadata: the shard's index, as hexadecimal numbers with spaces between them.
constexpr const char* kIndexKey = "weft.pieces";

// Reads one piece from front to back, a checked block at a time.
class PieceReader {
 public:
  PieceReader(const fs::path& path, int64_t start, int64_t bytes, const uint64_t* checksums)
      : file_(path), start_(start), bytes_(bytes), checksums_(checksums) {}

  void read(int64_t offset, std::byte* out, int64_t bytes) {
    while (bytes > 0) {
      fetch(offset / kChecksumBlock);
      const int64_t within = offset % kChecksumBlock;
      const int64_t taken = std::min(bytes, kChecksumBlock - within);
      std::memcpy(out, block_.data() + within, taken);
      offset += taken;
      out += taken;
      bytes -= taken;
    }
  }

 private:
  void fetch(int64_t number) {
    if (number == number_) return;
    const int64_t at = number * kChecksumBlock;
    block_.resize(std::min(kChecksumBlock, bytes_ - at));
    file_.read(start_ + at, block_.data(), std::ssize(block_));
    if (hash_bytes(block_) != checksums_[number]) {
      refuse("{} does not match its checksum after byte {}.", file_.name(),
             format_count(start_ + at));
    }
    number_ = number;
  }

  InputFile file_;
  int64_t start_, bytes_;
  const uint64_t* checksums_;
  std::string block_;
  int64_t number_ = -1;
};

// Calls visit(offset in `from`, offset in `to`, count) for each stretch of `common` that is dense
// in both, in ascending order.
template <class Visit>
void each_stretch(const Box& common, const Box& from, const Box& to, Visit visit) {
  size_t outer = common.size();
  int64_t count = 1;
  while (outer > 0) {
    count *= common[--outer].size();
    if (common[outer] != from[outer] || common[outer] != to[outer]) break;
  }
  for (int64_t stretch = 0; stretch < volume(common) / count; ++stretch) {
    int64_t rest = stretch, source = 0, target = 0, source_stride = 1, target_stride = 1;
    for (size_t d = common.size(); d-- > 0;) {
      int64_t index = common[d].begin;
      if (d < outer) {
        index += rest % common[d].size();
        rest /= common[d].size();
      }
      source += (index - from[d].begin) * source_stride;
      target += (index - to[d].begin) * target_stride;
      source_stride *= from[d].size();
      target_stride *= to[d].size();
    }
    visit(source, target, count);
  }
}

std::string header_of(const InputFile& file, int64_t bytes) {
  std::string header(bytes, '\0');
  file.read(0, header.data(), bytes);
  return header;
}

// The header has passed its checksum, so it is as weft wrote it. Parsing all of its JSON would take
// most of the time of a rank that reads from many shards.
std::vector<uint64_t> index_in(const std::string& header) {
  const std::string key = fmt::format(R"("{}":")", kIndexKey);
  const size_t found = header.find(key);
  std::vector<uint64_t> index;
  if (found == std::string::npos) return index;
  const char* const end = header.data() + header.size();
  for (const char* at = header.data() + found + key.size(); at < end; ++at) {
    at = std::from_chars(at, end, index.emplace_back(), 16).ptr;
    if (*at != ' ') break;
  }
  return index;
}

}  // namespace

Shard write_shard(const fs::path& folder, uint32_t number, const Manifest& manifest,
                  const std::vector<PieceToWrite>& pieces) {
  std::vector<TensorEntry> entries;
  std::vector<uint64_t> index;
  int64_t data_bytes = 0;
  for (const PieceToWrite& piece : pieces) {
    const SavedTensor& tensor = manifest.tensors[piece.tensor];
    entries.push_back({tensor.name, safetensors_name(tensor.type)});
    for (Range range : piece.box) entries.back().shape.push_back(range.size());
    index.insert(index.end(), {piece.tensor, piece.bytes.size()});
    index.insert(index.end(), piece.checksums.begin(), piece.checksums.end());
    data_bytes += std::ssize(piece.bytes);
  }
  const fs::path path = folder / shard_name(number);
  SafetensorsWriter writer(path, entries,
                           {{kIndexKey, fmt::format("{:x}", fmt::join(index, " "))}});
  for (const PieceToWrite& piece : pieces) writer.append(piece.bytes);
  writer.commit();

  const InputFile file(path);
  const int64_t header_bytes = file.size() - data_bytes;
  return {number, header_bytes, hash_bytes(header_of(file, header_bytes)), file.size()};
}

void check_shard_size(const fs::path& folder, const Shard& shard) {
  const InputFile file(folder / shard_name(shard.number));
  if (file.size() == shard.bytes) return;
  refuse("{} {}: it has {} bytes, not {}.", file.name(),
         file.size() < shard.bytes ? "is cut short" : "has grown", format_count(file.size()),
         format_count(shard.bytes));
}

ShardIndex::ShardIndex(const fs::path& folder, const Shard& shard)
    : path_(folder / shard_name(shard.number)) {
  check_shard_size(folder, shard);
  const std::string header = header_of(InputFile(path_), shard.header_bytes);
  if (hash_bytes(header) != shard.header_checksum)
    refuse("The header of {} does not match its checksum.", path_.string());

  index_ = shard.index.empty() ? index_in(header) : shard.index;
  int64_t start = shard.header_bytes;
  for (size_t at = 0; at + 2 <= index_.size();) {
    if (index_[at + 1] > static_cast<uint64_t>(shard.bytes - start)) break;
    const auto bytes = static_cast<int64_t>(index_[at + 1]);
    const size_t next = at + 2 + ceil_div(bytes, kChecksumBlock);
    if (next > index_.size()) break;
    entries_[static_cast<uint32_t>(index_[at])] = {start, bytes, at + 2};
    start += bytes;
    at = next;
  }
  if (start != shard.bytes) refuse("The header of {} does not list its pieces.", path_.string());
}

void ShardIndex::read(uint32_t tensor, const Box& piece, int64_t width, const Box& box,
                      std::byte* out) const {
  const auto found = entries_.find(tensor);
  if (found == entries_.end() || found->second.bytes != volume(piece) * width)
    refuse("{} lacks a piece that the manifest gives it.", path_.string());
  const Entry& entry = found->second;
  PieceReader reader(path_, entry.start, entry.bytes, &index_[entry.first_checksum]);
  each_stretch(intersect(piece, box), piece, box,
               [&](int64_t source, int64_t target, int64_t count) {
                 reader.read(source * width, out + target * width, count * width);
               });
}

}  // namespace weft
