// Lists all that looks like image data in a file or folder. sources.h chooses among it.
#pragma once

#include "runtime/data/images/sources.h"

namespace weft {

inline constexpr std::string_view kImageFormats =
    "This model reads IDX files, LMDB databases, CSV files of pixels, CIFAR's binary files, and "
    "PNG, JPEG, BMP or WebP pictures with one folder a class.";

struct Survey {
  // Named like data of some format, but something else.
  struct Damage : ImageSource {
    std::string message;
  };
  std::vector<ImageSource> sources;
  std::vector<ImageSource> idx_labels;
  std::vector<Damage> damage;
};

Survey survey_images(const std::filesystem::path& path);

// Adds what lies in `folder`, but for `used` and the folders that lead to those.
void pass_over_the_rest(const std::filesystem::path& folder,
                        const std::vector<std::filesystem::path>& used, PassedOver& passed_over);

// The last part of a path, which may be "." or end with a slash.
std::string name_of(const std::filesystem::path& path);
std::filesystem::path folder_of(const std::filesystem::path& path);
// Is the same for the files of one data set.
std::string family_of(const ImageSource& source);

}  // namespace weft
