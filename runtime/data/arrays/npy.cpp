#include "runtime/data/arrays/npy.h"

#include <Eigen/Core>
#include <algorithm>
#include <bit>
#include <cmath>
#include <cstring>
#include <limits>
#include <numeric>
#include <regex>

#include "layouts/messages.h"
#include "runtime/files/format.h"

namespace weft {
namespace {

uint64_t little_endian(std::string_view bytes) {
  uint64_t value = 0;
  std::memcpy(&value, bytes.data(), bytes.size());
  return value;
}

// A Python dict: {'descr': '<f4', 'fortran_order': False, 'shape': (100, 3), }
NpyHeader parse_dictionary(std::string_view header, const std::string& name) {
  NpyHeader result;
  const std::string text(header);
  const auto value_of = [&](const std::string& key, const std::string& pattern) {
    std::smatch match;
    if (!std::regex_search(text, match, std::regex("['\"]" + key + "['\"] *: *" + pattern)))
      refuse("{} has no usable {} in its header: {}", name, key, printable(header, 100));
    return match[1].str();
  };
  const std::string type = value_of("descr", R"re(['"]?([^'"]{1,20}))re");
  if (!std::regex_match(type, std::regex("[<>|=](b1|[iu][1248]|f[248])"))) {
    refuse("{} holds {}, and not plain numbers. Convert it, as with astype('float32')", name,
           type.starts_with('[') ? "records"
           : type.ends_with('O') ? "Python objects, as rows of unequal length do"
                                 : "values of NumPy's type " + printable(type));
  }
  result.big_endian = type[0] == '>';
  result.kind = type[1];
  result.width = type[2] - '0';
  result.fortran_order = value_of("fortran_order", "(True|False)") == "True";
  const std::string sizes = value_of("shape", R"(\(((?: *\d{1,15}L? *(?:,|(?=\)))){0,32}) *\))");
  const std::regex number(R"(\d+)");
  for (auto at = std::sregex_iterator(sizes.begin(), sizes.end(), number);
       at != std::sregex_iterator(); ++at) {
    result.shape.push_back(std::stoll(at->str()));
  }
  if (result.shape.empty())
    refuse("{} holds one number, and needs a first dimension of examples", name);
  return result;
}

}  // namespace

// The file is the magic, two bytes of version, the header's length, the header, and the values.
NpyHeader parse_npy_header(std::string_view bytes, const std::string& name) {
  if (recognize_signature(bytes).format != Format::npy)
    refuse("{} is {}. Write it with numpy.save", name, describe_wrong_file(bytes, "a .npy file"));
  if (bytes.size() < 12) refuse("{} is cut short within its header", name);
  const int version = static_cast<uint8_t>(bytes[6]);
  if (version < 1 || version > 3) refuse("{} is of .npy version {}, and not 1 to 3", name, version);
  const size_t start = version == 1 ? 10 : 12;
  const uint64_t length = little_endian(bytes.substr(8, start - 8));
  if (start + length > kMaxNpyHeaderBytes)
    refuse("{} has a header of {} bytes, and the limit is {}", name, length, kMaxNpyHeaderBytes);
  if (start + length > bytes.size()) refuse("{} is cut short within its header", name);
  NpyHeader header = parse_dictionary(bytes.substr(start, length), name);
  header.values_at = static_cast<int64_t>(start + length);
  return header;
}

NpyFile::NpyFile(const std::filesystem::path& path)
    : name_(path.string()),
      file_(path, WatchedFile::Access::map),
      header_(parse_npy_header(file_.bytes(), name_)) {
  if (std::ranges::count(header_.shape, 0) > 0) refuse("{} holds an empty array", name_);
  double wanted = header_.width;
  for (const int64_t size : header_.shape) wanted *= static_cast<double>(size);
  if (wanted != static_cast<double>(values().size())) {
    refuse(
        "{} {}: its header asks for {:.0f} bytes of values, and it has {}", name_,
        wanted > static_cast<double>(values().size()) ? "is cut short" : "has more than one array",
        wanted, values().size());
  }
}

int64_t NpyFile::example_elements() const {
  return std::accumulate(header_.shape.begin() + 1, header_.shape.end(), int64_t{1},
                         std::multiplies());
}

uint64_t NpyFile::digest(uint64_t seed) const {
  constexpr size_t kStretches = 61, kBytes = 4096;
  const std::string_view all = file_.bytes();
  for (size_t i = 0; i < kStretches; ++i)
    seed = hash_bytes(all.substr(all.size() / kStretches * i, kBytes), seed);
  return seed;
}

double NpyFile::value_at(std::string_view values, int64_t example, int64_t element,
                         int64_t elements) const {
  int64_t place = example * elements + element;
  if (header_.fortran_order) {  // There the first index varies fastest.
    place = 0;
    for (size_t d = header_.shape.size() - 1; d > 0; element /= header_.shape[d--])
      place = place * header_.shape[d] + element % header_.shape[d];
    place = place * header_.shape[0] + example;
  }
  uint64_t bits = little_endian(values.substr(place * header_.width, header_.width));
  const int spare = 64 - 8 * header_.width;
  if (header_.big_endian) bits = __builtin_bswap64(bits) >> spare;
  if (header_.kind == 'i') return static_cast<double>(static_cast<int64_t>(bits << spare) >> spare);
  if (header_.kind != 'f') return static_cast<double>(bits);
  if (header_.width == 8) return std::bit_cast<double>(bits);
  if (header_.width == 4) return std::bit_cast<float>(static_cast<uint32_t>(bits));
  return static_cast<float>(Eigen::numext::bit_cast<Eigen::half>(static_cast<uint16_t>(bits)));
}

void NpyFile::read(int64_t example, std::span<float> out, int64_t first) const {
  const std::string_view all = values();
  const int64_t elements = example_elements();
  if (header_.kind == 'f' && header_.width == 4 && !header_.big_endian && !header_.fortran_order) {
    std::memcpy(out.data(), &all[(example * elements + first) * sizeof(float)], out.size_bytes());
    return;
  }
  for (int64_t i = 0; i < std::ssize(out); ++i) {
    const double value = value_at(all, example, first + i, elements);
    if (std::isfinite(value) && std::abs(value) > std::numeric_limits<float>::max())
      refuse("{} has {} in row {}, which is too large for fp32", name_, value, example);
    out[i] = static_cast<float>(value);
  }
}

void NpyFile::read(int64_t example, std::span<int32_t> out, int64_t first) const {
  const std::string_view all = values();
  const int64_t elements = example_elements();
  for (int64_t i = 0; i < std::ssize(out); ++i) {
    const double value = value_at(all, example, first + i, elements);
    if (!(value >= INT32_MIN && value <= INT32_MAX) || value != std::floor(value))
      refuse("{} has {} in row {}, but its field takes whole numbers of 32 bits", name_, value,
             example);
    out[i] = static_cast<int32_t>(value);
  }
}

}  // namespace weft
