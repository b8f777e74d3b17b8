// Walks the B+ tree of LMDB's file format, version 1, checking every offset. liblmdb trusts its
// pages, so a file with a damaged page or a zero-filled end would crash the process.
#include "runtime/data/images/lmdb_walk.h"

#include <bit>
#include <cstring>

#include "layouts/messages.h"
#include "runtime/data/images/caffe_record.h"

namespace weft {
namespace {

constexpr uint32_t kMagic = 0xBEEFC0DE;
constexpr int kDeepestTree = 32;

enum PageFlags : uint16_t { kBranch = 1, kLeaf = 2 };
enum NodeFlags : uint16_t { kOverflow = 1 };

struct PageHeader {
  uint64_t number;
  uint16_t unused;
  uint16_t flags;
  uint16_t free_begin;  // The offsets of the nodes lie between the header and here.
  uint16_t free_end;
};

struct Tree {
  uint32_t page_bytes;  // Only in the first tree.
  uint16_t flags;
  uint16_t depth;
  uint64_t page_counts[3];
  uint64_t entries;
  uint64_t root;
};

// Pages 0 and 1. The one of the later transaction counts.
struct Meta {
  PageHeader header;
  uint32_t magic;
  uint32_t version;
  uint64_t address;
  uint64_t map_bytes;
  Tree free_pages;
  Tree records;
  uint64_t last_page;
  uint64_t transaction;
};

// The key follows, and in a leaf then the value or the number of its first overflow page.
struct Node {
  uint32_t number;  // The value's size, or with `flags` as its high bits the child's page.
  uint16_t flags;
  uint16_t key_bytes;
};

class Walk {
 public:
  Walk(const InputFile& file, const std::function<void(const LmdbRecord&)>& visit)
      : file_(file), visit_(visit), budget_(file.size()) {}

  void run() {
    Meta meta{};
    file_.read(0, &meta, sizeof meta);
    if (meta.version != 1)
      refuse("{} has version {} of LMDB's format, but only 1 is known", file_.name(), meta.version);
    page_bytes_ = meta.free_pages.page_bytes;
    check(page_bytes_ >= 512 && page_bytes_ <= 65536 && std::has_single_bit(page_bytes_));
    Meta other{};
    file_.read(page_bytes_, &other, sizeof other);
    check(meta.magic == kMagic && other.magic == kMagic);
    const Tree& tree = (other.transaction > meta.transaction ? other : meta).records;
    if (tree.entries != 0) walk(tree.root, 1);
    check(records_ == tree.entries);
  }

 private:
  void check(bool sound) const {
    if (!sound)
      refuse("{} is damaged after {} records. Copy it again", file_.name(), format_count(records_));
  }

  // No byte of a sound file is read twice, which bounds the time that a tree with a loop takes.
  int64_t read(uint64_t page, int64_t skip, int64_t bytes, std::string& out) {
    check(page < uint64_t{1} << 40);
    const auto offset = static_cast<int64_t>(page * page_bytes_ + skip);
    if (offset + bytes > file_.size())
      refuse("{} is cut short: page {} lies past its end. Copy it again", file_.name(), page);
    check((budget_ -= bytes) >= 0);
    out.resize(bytes);
    file_.read(offset, out.data(), bytes);
    return offset;
  }

  template <class T>
  T load(const std::string& page, size_t at) const {
    check(at + sizeof(T) <= page.size());
    T value;
    std::memcpy(&value, &page[at], sizeof value);
    return value;
  }

  void walk(uint64_t number, int depth) {
    std::string page;
    const int64_t offset = read(number, 0, page_bytes_, page);
    const auto header = load<PageHeader>(page, 0);
    check(header.number == number && (header.flags & (kBranch | kLeaf)) != 0 &&
          depth <= kDeepestTree);
    for (size_t slot = sizeof header; slot < header.free_begin; slot += 2) {
      const size_t at = load<uint16_t>(page, slot);
      const auto node = load<Node>(page, at);
      if ((header.flags & kBranch) != 0) {
        walk(uint64_t{node.flags} << 32 | node.number, depth + 1);
        continue;
      }
      if (node.flags > kOverflow)
        refuse("{} has named databases or repeated keys, which Caffe does not write", file_.name());
      const size_t after_key = at + sizeof node + node.key_bytes;
      check(after_key + (node.flags == kOverflow ? 0 : node.number) <= page.size());
      LmdbRecord record{std::string_view(page).substr(at + sizeof node, node.key_bytes),
                        std::string_view(page).substr(after_key, node.number),
                        offset + static_cast<int64_t>(at + sizeof node),
                        offset + static_cast<int64_t>(after_key)};
      if (node.flags == kOverflow) {
        if (node.number > kMaxRecordBytes)
          refuse("{}: record {} is larger than {}", file_.name(), records_ + 1,
                 format_bytes(kMaxRecordBytes));
        record.value_offset =
            read(load<uint64_t>(page, after_key), sizeof header, node.number, large_value_);
        record.value = large_value_;
      } else {
        check((small_bytes_ += node.number) <= file_.size());
      }
      visit_(record);
      ++records_;
    }
  }

  const InputFile& file_;
  const std::function<void(const LmdbRecord&)>& visit_;
  int64_t budget_;
  int64_t small_bytes_ = 0;
  uint32_t page_bytes_ = 0;
  int64_t records_ = 0;
  std::string large_value_;
};

}  // namespace

void walk_lmdb(const InputFile& file, const std::function<void(const LmdbRecord&)>& visit) {
  Walk(file, visit).run();
}

}  // namespace weft
