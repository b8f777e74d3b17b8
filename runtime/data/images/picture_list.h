// The pictures that a run began with. The run's folder keeps the list, so that after some have been
// removed or repaired, the rest keep their numbers and the run its order of examples.
#pragma once

#include <filesystem>
#include <map>
#include <string>
#include <vector>

#include "runtime/data/dataset.h"

namespace weft {

constexpr const char* kPictureListName = "pictures.msgpack";

struct PictureList {
  std::string paths;              // Relative to the split's folder, each ended by a zero.
  std::vector<uint64_t> samples;  // Hashes of some of the files. 0 for one that was not there.
  uint64_t digest = 0;            // ImageTable::digest
};
// By "train" and "test".
using PictureLists = std::map<std::string, PictureList>;

// A data set that may be made of class folders.
class ListsPictures {
 public:
  virtual ~ListsPictures() = default;
  virtual PictureLists picture_lists() const = 0;
};

// Writes the list, if the data set has one.
void keep_picture_lists(const Dataset& dataset, const std::filesystem::path& run);
// Empty if the run has none.
PictureLists read_picture_lists(const std::filesystem::path& run);

}  // namespace weft
