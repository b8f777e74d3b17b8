// Turns a picture that somebody drew or took into the input of a trained classifier.
#pragma once

#include <filesystem>
#include <vector>

#include "runtime/data/file_reader.h"

namespace weft {

// Gives [rows, cols, channels] in [0, 1], from a PNG or JPEG of any kind and size.
//
// The last two arguments are the training data's, from FileInfo. With a dark background the figure
// is found on its paper, made light on black, scaled and centred, as MNIST's digits were. Otherwise
// the picture is stretched to `shape`, like those of a training folder.
std::vector<float> load_picture(const std::filesystem::path& path, const ImageShape& shape,
                                bool dark_background, double figure_share = 20.0 / 28);

}  // namespace weft
