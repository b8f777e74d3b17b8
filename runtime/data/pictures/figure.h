// Finds one figure, such as a digit, in a grey picture, and frames it as MNIST's were.
#pragma once

#include "layouts/box.h"
#include "runtime/data/pictures/decode.h"

namespace weft {

// The lightest grey that still counts as a black background.
inline constexpr float kBlack = 0.06F;

// The median of the outermost pixels.
float edge_grey(const Picture& picture);

// The rows and columns that a light figure on black spans.
Box figure_box(const Picture& ink);

// How much each pixel differs from the paper, from 0 to 1. The ink may be darker or lighter than
// the paper, and the paper may be grey, grainy and unevenly lit. Specks are dropped.
Picture find_ink(Picture grey);

// Scales the figure to span `share` of the image, and puts its centre of mass in the middle. Thin
// lines are widened first.
Picture frame_figure(const Picture& ink, const ImageShape& shape, double share);

}  // namespace weft
