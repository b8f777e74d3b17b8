// Finds the image data in a file or folder, and which of it is for training and which for testing.
#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "runtime/data/passed_over.h"
#include "runtime/data/split_names.h"

namespace weft {

// In the order of preference, where a folder has the same data in several formats.
enum class ImageFormat : uint8_t { idx, lmdb, csv, cifar, folder };

struct ImageSource {
  ImageFormat format = ImageFormat::idx;
  std::filesystem::path path;
  Role role = Role::unknown;
  // A CSV that is narrow or whose name says nothing, or one lone folder of pictures, may only
  // describe the real data.
  bool doubtful = false;
  bool narrow = false;  // A CSV with few columns, or a folder with one class.
  // Once it is chosen: `path`, and then IDX's labels or CIFAR's other batches.
  std::vector<std::filesystem::path> files = {};
};

struct ImageSources {
  std::optional<ImageSource> train;  // Or all the data, where nothing names a split.
  std::vector<ImageSource> tests;    // Best first. Some may turn out to have no labels.
  PassedOver passed_over;
};

// Refuses a path with nothing to read, or with several data sets. A training split that is named
// directly brings the test split that lies beside it.
ImageSources find_image_sources(const std::filesystem::path& path);

}  // namespace weft
