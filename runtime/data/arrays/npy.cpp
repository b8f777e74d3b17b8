#include "runtime/data/arrays/npy.h"

#include <Eigen/Core>
#include <algorithm>
#include <bit>
#include <cmath>
#include <cstring>
#include <limits>
#include <regex>

#include "layouts/messages.h"

namespace weft {
namespace {

constexpr std::string_view kMagic = "\x93NUMPY";
constexpr size_t kMaxHeaderBytes = 4096;

uint64_t little_endian(std::string_view bytes) {
  uint64_t value = 0;
  std::memcpy(&value, bytes.data(), bytes.size());
  return value;
}

}  // namespace

// The file is the magic, two bytes of version, the header's length, the header, and the values.
NpyFile::NpyFile(const std::filesystem::path& path) : name_(path.string()), file_(path) {
  const std::string_view bytes = file_.bytes();
  if (!bytes.starts_with(kMagic) || bytes.size() < 12) {
    const std::string what = describe_wrong_file(bytes.substr(0, 4096));
    refuse("{} is {}. Write it with numpy.save", name_, what.empty() ? "not a .npy file" : what);
  }
  const int version = static_cast<uint8_t>(bytes[6]);
  if (version < 1 || version > 3)
    refuse("{} is of .npy version {}, and not 1 to 3", name_, version);
  const size_t start = version == 1 ? 10 : 12;
  const uint64_t length = little_endian(bytes.substr(8, start - 8));
  if (length > kMaxHeaderBytes)
    refuse("{} has a header of {} bytes, and the limit is {}", name_, length, kMaxHeaderBytes);
  if (start + length > bytes.size()) refuse("{} is cut short within its header", name_);
  parse_header(bytes.substr(start, length));
  values_ = bytes.substr(start + length);
  double wanted = width_;
  for (const int64_t size : shape_) wanted *= static_cast<double>(size);
  if (wanted != static_cast<double>(values_.size())) {
    refuse(
        "{} {}: its header asks for {:.0f} bytes of values, and it has {}", name_,
        wanted > static_cast<double>(values_.size()) ? "is cut short" : "has more than one array",
        wanted, values_.size());
  }
}

// A Python dict: {'descr': '<f4', 'fortran_order': False, 'shape': (100, 3), }
void NpyFile::parse_header(std::string_view header) {
  const std::string text(header);
  const auto value_of = [&](const std::string& key, const std::string& pattern) {
    std::smatch match;
    if (!std::regex_search(text, match, std::regex("['\"]" + key + "['\"] *: *" + pattern)))
      refuse("{} has no usable {} in its header: {}", name_, key, printable(header, 100));
    return match[1].str();
  };
  const std::string type = value_of("descr", R"re(['"]?([^'"]{1,20}))re");
  if (!std::regex_match(type, std::regex("[<>|=](b1|[iu][1248]|f[248])"))) {
    refuse("{} holds {}, and not plain numbers. Convert it, as with astype('float32')", name_,
           type.starts_with('[') ? "records"
           : type.ends_with('O') ? "Python objects, as rows of unequal length do"
                                 : "values of NumPy's type " + printable(type));
  }
  big_endian_ = type[0] == '>';
  kind_ = type[1];
  width_ = type[2] - '0';
  fortran_order_ = value_of("fortran_order", "(True|False)") == "True";
  const std::string sizes = value_of("shape", R"(\(((?: *\d{1,15}L? *(?:,|(?=\)))){0,32}) *\))");
  const std::regex number(R"(\d+)");
  for (auto at = std::sregex_iterator(sizes.begin(), sizes.end(), number);
       at != std::sregex_iterator(); ++at) {
    shape_.push_back(std::stoll(at->str()));
  }
  if (shape_.empty()) refuse("{} holds one number, and needs a first dimension of examples", name_);
  if (std::ranges::count(shape_, 0) > 0) refuse("{} holds an empty array", name_);
}

double NpyFile::value_at(int64_t example, int64_t element, int64_t elements) const {
  int64_t place = example * elements + element;
  if (fortran_order_) {  // There the first index varies fastest.
    place = 0;
    for (size_t d = shape_.size() - 1; d > 0; element /= shape_[d--])
      place = place * shape_[d] + element % shape_[d];
    place = place * shape_[0] + example;
  }
  uint64_t bits = little_endian(values_.substr(place * width_, width_));
  const int spare = 64 - 8 * width_;
  if (big_endian_) bits = __builtin_bswap64(bits) >> spare;
  if (kind_ == 'i') return static_cast<double>(static_cast<int64_t>(bits << spare) >> spare);
  if (kind_ != 'f') return static_cast<double>(bits);
  if (width_ == 8) return std::bit_cast<double>(bits);
  if (width_ == 4) return std::bit_cast<float>(static_cast<uint32_t>(bits));
  return static_cast<float>(Eigen::numext::bit_cast<Eigen::half>(static_cast<uint16_t>(bits)));
}

void NpyFile::read(int64_t example, std::span<float> out) const {
  if (kind_ == 'f' && width_ == 4 && !big_endian_ && !fortran_order_) {
    std::memcpy(out.data(), &values_[example * out.size_bytes()], out.size_bytes());
    return;
  }
  for (int64_t i = 0; i < std::ssize(out); ++i) {
    const double value = value_at(example, i, std::ssize(out));
    if (std::isfinite(value) && std::abs(value) > std::numeric_limits<float>::max())
      refuse("{} has {} in row {}, which is too large for fp32", name_, value, example);
    out[i] = static_cast<float>(value);
  }
}

void NpyFile::read(int64_t example, std::span<int32_t> out) const {
  for (int64_t i = 0; i < std::ssize(out); ++i) {
    const double value = value_at(example, i, std::ssize(out));
    if (!(value >= INT32_MIN && value <= INT32_MAX) || value != std::floor(value))
      refuse("{} has {} in row {}, but its field takes whole numbers of 32 bits", name_, value,
             example);
    out[i] = static_cast<int32_t>(value);
  }
}

}  // namespace weft
