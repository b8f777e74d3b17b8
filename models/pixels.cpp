#include "models/pixels.h"

#include "layouts/messages.h"

namespace weft {

Model for_pictures(Model model) {
  model.sizes.insert({{"fit_filter", 0}, {"fit_crop", 1}, {"fit_stretch", 1}});
  for (const char* channel : {"1", "2", "3"}) {
    model.sizes.emplace(std::string("pixel_mean") + channel, 0);
    model.sizes.emplace(std::string("pixel_std") + channel, 1);
  }
  model.without_data = {{"rows", 224}, {"cols", 224}, {"channels", 3}, {"classes", 1000}};
  return model;
}

Tensor normalized(const Scope& scope, Tensor image, const Sizes& sizes) {
  const Tensor channel = range(scope, image.dim("channels"));
  // Any channels after the third have its numbers.
  const auto by_channel = [&](const std::string& key, double neutral) {
    const double first = sizes.real(key + "1"), second = sizes.real(key + "2"),
                 third = sizes.real(key + "3");
    if (neutral == 1 && first * second * third == 0) refuse("{} must not be 0", key);
    if (first == neutral && second == neutral && third == neutral) return Tensor();
    return cast(where(equal(channel, 0), first, where(equal(channel, 1), second, third)),
                DType::f32);
  };
  if (const Tensor mean = by_channel("pixel_mean", 0)) image = image - mean;
  if (const Tensor deviation = by_channel("pixel_std", 1)) image = image / deviation;
  return image;
}

}  // namespace weft
