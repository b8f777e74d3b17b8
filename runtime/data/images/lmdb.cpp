// LMDB databases of Caffe's or Caffe2's records. Opening checks every record and notes where it
// lies. A step then reads its records with pread.
#include "layouts/messages.h"
#include "runtime/data/images/caffe_record.h"
#include "runtime/data/images/lmdb_walk.h"
#include "runtime/data/images/readers.h"
#include "runtime/data/pictures/resample.h"
#include "runtime/files/format.h"
#include "runtime/files/watched_file.h"

namespace weft {
namespace {

class LmdbTable : public ImageTable {
 public:
  LmdbTable(const std::filesystem::path& path, const TableHints& hints)
      : file_(path), hint_(hints.shape) {
    file_.sample();
    PixelRange range;
    walk_lmdb(InputFile(path), [&](const LmdbRecord& entry) {
      try {
        const CaffeRecord record = parse_caffe_record(entry.value, hint_);
        if (labels.empty()) decodes = record.encoded, shape = record.stored.shape;
        if (record.encoded != decodes) refuse("the database mixes encoded pictures and raw pixels");
        if (!decodes && record.stored.shape != shape) {
          refuse("the image is {}, but the first one is {}", to_string(record.stored.shape),
                 to_string(shape));
        }
        for (const float value : record.floats) range.add(value);
        labels.push_back(record.label);
      } catch (const InputError& error) {
        refuse("{}: {}", where_is(entry.key), error.what());
      }
      places_.push_back({entry.key_offset, entry.value_offset,
                         static_cast<int32_t>(entry.key.size()),
                         static_cast<int32_t>(entry.value.size())});
      digest = hash_bytes(entry.value, digest);
    });
    if (labels.empty()) refuse("{} is empty: it has no records", file_.name());
    divisor = range.divisor(file_.name(), notes);
    if (!decodes) return;
    const auto picture = [&](int64_t index) {
      return blaming(index, [&] { return decode_picture(record_at(index).bytes, "the picture"); });
    };
    choose_shape(picture, hint_, file_.name(), hints.skips_bad);
  }

  void read(int64_t index, std::span<float> pixels) const override {
    blaming(index, [&] {
      const CaffeRecord record = record_at(index);
      if (record.encoded)
        return decode_to_shape(record.bytes, "the picture", shape, fitting, pixels);
      if (record.stored.shape != shape)
        refuse("the record has changed since the database was opened");
      if (record.bytes.empty())
        return scale_pixels(record.floats.data(), record.stored, divisor, pixels);
      scale_pixels(reinterpret_cast<const uint8_t*>(record.bytes.data()), record.stored, divisor,
                   pixels);
    });
  }

  std::string where(int64_t index) const override {
    return where_is(bytes_at(places_[index].key_offset, places_[index].key_bytes));
  }

 private:
  struct Place {
    int64_t key_offset, value_offset;
    int32_t key_bytes, value_bytes;
  };

  std::string bytes_at(int64_t offset, int32_t count) const {
    std::string bytes(count, '\0');
    file_.read(offset, bytes.data(), count);
    return bytes;
  }

  std::string where_is(std::string_view key) const {
    return fmt::format("{}, key '{}'", file_.name(), printable(key, 100));
  }

  CaffeRecord record_at(int64_t index) const {
    const Place& place = places_[index];
    return parse_caffe_record(bytes_at(place.value_offset, place.value_bytes), hint_);
  }

  template <class Work>
  std::invoke_result_t<Work> blaming(int64_t index, Work work) const {
    try {
      return work();
    } catch (const InputError& error) {
      refuse("{}: {}", LmdbTable::where(index), error.what());
    }
  }

  WatchedFile file_;
  ImageShape hint_;
  std::vector<Place> places_;
};

}  // namespace

std::unique_ptr<ImageTable> read_lmdb(const std::filesystem::path& path, const TableHints& hints) {
  const std::filesystem::path file = std::filesystem::is_directory(path) ? path / "data.mdb" : path;
  if (const std::string head = read_head(file); recognize_signature(head).format != Format::lmdb)
    refuse("{} is {}", file.string(), describe_wrong_file(head, "a 64-bit LMDB database"));
  return std::make_unique<LmdbTable>(file, hints);
}

}  // namespace weft
