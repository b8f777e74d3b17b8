// A folder of images as the loader's tests read it.
#pragma once

#include "runtime/data/loader.h"

namespace weft::test {

inline DataSource image_source(Cluster& cluster, const std::string& path) {
  const DataRequest request{
      .path = path, .sizes = Sizes({{"rows", 0}, {"cols", 0}, {"channels", 0}, {"classes", 0}})};
  return {cluster, [&] { return open_images(request); },
          [](const DataInfo& info) -> Fields {
            const Sizes sizes(info.sizes);
            return {{"images", {sizes.dim("rows"), sizes.dim("cols"), sizes.dim("channels")}},
                    {"labels", {}, DType::i32}};
          }};
}

template <class T>
std::vector<T> field_of(const LoadedBatch& batch, size_t field, Range rows) {
  const std::span<const std::byte> bytes = batch.values(field, rows);
  const auto* first = reinterpret_cast<const T*>(bytes.data());
  return {first, first + bytes.size() / sizeof(T)};
}
inline std::vector<float> pixels_of(const LoadedBatch& batch, Range rows) {
  return field_of<float>(batch, 0, rows);
}
inline std::vector<int32_t> labels_of(const LoadedBatch& batch, Range rows) {
  return field_of<int32_t>(batch, 1, rows);
}

}  // namespace weft::test
