// Turns a picture that somebody drew or took into the input of a trained classifier.
#pragma once

#include <filesystem>
#include <functional>
#include <span>
#include <vector>

#include "runtime/data/pictures/fitting.h"

namespace weft {

// How the images of a data set show their subject.
struct Framing {
  bool dark_background = false;  // Light figures on black, as in MNIST.
  double figure_share = 1;  // How much of the image's side such a figure spans: 20/28 in MNIST.
};

// Looks at some of `count` images, which `read` gives by number.
Framing framing_of(const ImageShape& shape, int64_t count,
                   const std::function<void(int64_t, std::span<float>)>& read);

// Gives [rows, cols, channels] in [0, 1], from a picture of any kind and size.
//
// The two after the shape are the training data's Framing. With a dark background the figure
// is found on its paper, made light on black, scaled and centred, as MNIST's digits were. Otherwise
// the picture is stretched to `shape`, like those of a training folder. A fitting comes
// before either.
std::vector<float> load_picture(const std::filesystem::path& path, const ImageShape& shape,
                                bool dark_background, double figure_share = 20.0 / 28,
                                const Fitting& fitting = {});

}  // namespace weft
