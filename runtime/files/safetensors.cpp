// The headers of safetensors files. safetensors_read.cpp reads their data.
#include "runtime/files/safetensors.h"

#include <nlohmann/json.hpp>
#include <set>

#include "layouts/messages.h"
#include "runtime/files/format.h"
#include "runtime/files/json.h"

namespace weft {
namespace {

namespace fs = std::filesystem;
using nlohmann::json;

constexpr size_t kMaxDimensions = 16;
constexpr int64_t kMaxElements = int64_t{1} << 48;
constexpr std::string_view kSingleName = "model.safetensors";
constexpr std::string_view kIndexName = "model.safetensors.index.json";

int64_t element_bytes(const std::string& dtype) {
  if (dtype == "F64" || dtype == "I64" || dtype == "U64" || dtype == "C64") return 8;
  if (dtype == "F32" || dtype == "I32" || dtype == "U32") return 4;
  if (dtype == "F16" || dtype == "BF16" || dtype == "I16" || dtype == "U16") return 2;
  if (dtype == "I8" || dtype == "U8" || dtype == "BOOL" || dtype.starts_with("F8_")) return 1;
  return 0;
}

std::vector<int64_t> sizes_at(const json& tensor, const char* key, const std::string& where) {
  const auto list = tensor.find(key);
  if (list == tensor.end() || !list->is_array() || list->size() > kMaxDimensions) {
    refuse("{} needs '{}', a list of at most {} numbers", where, key, kMaxDimensions);
  }
  std::vector<int64_t> sizes;
  for (const json& size : *list) {
    if (!size.is_number_unsigned() || size.get<uint64_t>() > kMaxElements) {
      refuse("{} has {} in '{}', which is no possible size", where, printable(size.dump()), key);
    }
    sizes.push_back(size.get<int64_t>());
  }
  return sizes;
}

TensorEntry parse_entry(const std::string& name, const json& tensor, const std::string& where) {
  const auto dtype = tensor.find("dtype");
  if (dtype == tensor.end() || !dtype->is_string()) refuse("{} has no 'dtype'", where);
  TensorEntry entry{name, dtype->get<std::string>(), sizes_at(tensor, "shape", where)};
  if (element_bytes(entry.dtype) == 0)
    refuse("{} has the unknown type '{}'", where, printable(entry.dtype));
  double elements = 1;
  for (const int64_t size : entry.shape)
    elements *= static_cast<double>(std::max<int64_t>(size, 1));
  if (elements > kMaxElements) refuse("{} has more than 2^48 elements", where);
  return entry;
}

std::string read_header(const InputFile& file) {
  std::string head(std::min<int64_t>(file.size(), 512), '\0');
  file.read(0, head.data(), std::ssize(head));
  if (head.size() < 9 || head[8] != '{') {
    if (head.starts_with("PK") || head.starts_with("\x80\x02")) {
      refuse("{} looks like a pickled PyTorch file. Save the weights as safetensors", file.name());
    }
    refuse("{} is {}", file.name(), describe_wrong_file(head, "a safetensors file"));
  }
  uint64_t length = 0;
  file.read(0, &length, 8);
  if (length > kMaxJsonBytes) {
    refuse("{} claims a header of {} bytes, and the limit is {}", file.name(), length,
           format_bytes(kMaxJsonBytes));
  }
  if (length > file.size() - 8) refuse("{} is cut short within its header", file.name());
  std::string header(length, '\0');
  file.read(8, header.data(), std::ssize(header));
  return header;
}

}  // namespace

int64_t TensorEntry::elements() const {
  int64_t count = 1;
  for (const int64_t size : shape) count *= size;
  return count;
}

int64_t TensorEntry::bytes() const { return elements() * element_bytes(dtype); }

TensorFiles::TensorFiles(const fs::path& path) : path_(path.string()) {
  std::error_code unreadable;
  if (!fs::is_directory(path, unreadable)) {
    path.extension() == ".json" ? add_shards(path) : add_file(path);
  } else if (fs::exists(fs::symlink_status(path / kSingleName, unreadable))) {
    add_file(path / kSingleName);
  } else if (fs::exists(path / kIndexName, unreadable)) {
    add_shards(path / kIndexName);
  } else {
    refuse("{} has neither {} nor {}.{}", path_, kSingleName, kIndexName,
           fs::exists(path / "pytorch_model.bin", unreadable)
               ? " pytorch_model.bin cannot be read: download or save the weights as safetensors."
               : "");
  }
}

void TensorFiles::add_file(const fs::path& path) {
  const auto file = std::make_shared<const InputFile>(path);
  const std::string text = read_header(*file);
  const json header = parse_json(text, "the header of " + file->name());
  const int64_t start = 8 + std::ssize(text);
  std::vector<std::pair<int64_t, int64_t>> spans;
  for (const auto& [name, value] : header.items()) {
    if (name == "__metadata__") {
      for (const auto& [key, item] : value.items()) {
        if (item.is_string()) metadata_[key] = item.get<std::string>();
      }
      continue;
    }
    const std::string where = fmt::format("{}: tensor '{}'", file->name(), printable(name, 200));
    const TensorEntry entry = parse_entry(name, value, where);
    const std::vector<int64_t> offsets = sizes_at(value, "data_offsets", where);
    if (offsets.size() != 2 || offsets[1] - offsets[0] != entry.bytes()) {
      refuse("{} has data_offsets that do not span the {} bytes of its shape", where,
             format_count(entry.bytes()));
    }
    if (start + offsets[1] > file->size()) {
      refuse("{} ends at byte {}, but the file is cut short at {}", where,
             format_count(start + offsets[1]), format_count(file->size()));
    }
    if (!tensors_.emplace(name, Stored{entry, file, start + offsets[0]}).second) {
      refuse("{} is also in {}", where, tensors_[name].file->name());
    }
    spans.emplace_back(offsets[0], offsets[1]);
  }
  std::sort(spans.begin(), spans.end());
  for (size_t i = 1; i < spans.size(); ++i) {
    if (spans[i].first < spans[i - 1].second)
      refuse("{} is damaged: its tensors overlap", file->name());
  }
}

void TensorFiles::add_shards(const fs::path& index) {
  const json weight_map = read_json(index).value("weight_map", json());
  if (!weight_map.is_object()) refuse("{} has no 'weight_map'", index.string());
  std::set<std::string> shards;
  for (const auto& [name, value] : weight_map.items()) {
    const std::string shard = value.is_string() ? value.get<std::string>() : value.dump();
    // Only the name is checked. The file may be a link, as in Hugging Face's cache.
    if (!value.is_string() ||
        shard.find_first_of(std::string_view("/\0", 2)) != std::string::npos || shard == "..") {
      refuse("{} points to '{}', outside its folder. A shard is named by a plain file name",
             index.string(), printable(shard, 200));
    }
    if (shards.insert(shard).second) add_file(index.parent_path() / shard);
    if (!tensors_.contains(name)) {
      refuse("{} says that '{}' is in {}, but it is not", index.string(), printable(name, 200),
             shard);
    }
  }
}

std::vector<std::string> TensorFiles::names() const {
  std::vector<std::string> names;
  names.reserve(tensors_.size());
  for (const auto& tensor : tensors_) names.push_back(tensor.first);
  return names;
}

const TensorEntry* TensorFiles::find(const std::string& name) const {
  const auto found = tensors_.find(name);
  return found == tensors_.end() ? nullptr : &found->second.entry;
}

SafetensorsWriter::SafetensorsWriter(const fs::path& path, const std::vector<TensorEntry>& entries,
                                     const TensorMetadata& metadata)
    : file_(path) {
  json header = json::object();
  if (!metadata.empty()) header["__metadata__"] = metadata;
  int64_t offset = 0;
  for (const TensorEntry& entry : entries) {
    if (element_bytes(entry.dtype) == 0 || header.contains(entry.name)) {
      fail("cannot write {}: tensor '{}' is listed twice or has an unknown type", path.string(),
           entry.name);
    }
    header[entry.name] = {{"dtype", entry.dtype},
                          {"shape", entry.shape},
                          {"data_offsets", {offset, offset + entry.bytes()}}};
    offset += entry.bytes();
  }
  std::string text = header.dump(-1, ' ', false, json::error_handler_t::replace);
  text.resize(ceil_div(std::ssize(text), 8) * 8,
              ' ');  // Readers that map the file want aligned data.
  file_.append(bytes_of(std::array<uint64_t, 1>{text.size()}));
  file_.append(text);
  final_size_ = file_.size() + offset;
}

void SafetensorsWriter::append(std::span<const std::byte> bytes) { file_.append(bytes_of(bytes)); }

void SafetensorsWriter::commit() {
  if (file_.size() != final_size_) {
    fail("a safetensors file was given {} bytes, but its header says {}", file_.size(),
         final_size_);
  }
  file_.commit();
}

}  // namespace weft
