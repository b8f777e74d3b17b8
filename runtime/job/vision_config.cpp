#include "runtime/job/vision_config.h"

#include <nlohmann/json.hpp>

#include "layouts/messages.h"
#include "runtime/data/pictures/fitting.h"
#include "runtime/files/files.h"
#include "runtime/files/json.h"

namespace weft {
namespace {

constexpr size_t kStages = 4;
// From this size on, ConvNeXt's processor stretches a picture and does not crop it.
constexpr int64_t kLeastUncropped = 384;

std::string element_of(const char* list, size_t index) {
  return fmt::format("{}[{}]", list, index);
}

// A processor's fields, over the defaults of its class.
class ImageProcessor {
 public:
  ImageProcessor(const std::filesystem::path& path, const std::string& model_type)
      : name_(path.string()), fields_(read_json(path)) {
    for (auto field = fields_.begin(); field != fields_.end();)
      field = field->is_null() ? fields_.erase(field) : ++field;
    const std::string type = fields_.value(
        "image_processor_type", fields_.value("feature_extractor_type",
                                              model_type == "vit" ? "ViTImage" : "ConvNextImage"));
    const auto is = [&](const std::string& kind) {
      return type.starts_with(kind + "Image") || type.starts_with(kind + "Feature");
    };
    if (!is("ViT") && !is("ConvNext") && !is("DeiT") && !is("Bit")) {
      refuse("{} is for a {}, and weft knows the image processors of ViT, DeiT, ConvNext and Bit",
             name_, printable(type));
    }
    crops_by_share_ = is("ConvNext");
    stretches_ = is("ViT") || is("DeiT");
    nlohmann::json defaults = {{"do_resize", true},
                               {"do_rescale", true},
                               {"do_normalize", true},
                               {"do_center_crop", is("DeiT") || is("Bit")},
                               {"resample", is("ViT") ? 2 : 3},
                               {"size", is("ConvNext") ? kLeastUncropped
                                        : is("DeiT")   ? 256
                                                       : 224},
                               {"crop_size", 224},
                               {"crop_pct", 0.875},
                               {"rescale_factor", 1.0 / 255},
                               {"image_mean", 0.5},
                               {"image_std", 0.5}};
    if (is("Bit")) {
      defaults["image_mean"] = {0.48145466, 0.4578275, 0.40821073};
      defaults["image_std"] = {0.26862954, 0.26130258, 0.27577711};
    }
    defaults.update(fields_);
    fields_ = defaults;
  }

  void set_geometry(std::map<std::string, double>& sizes) const {
    const bool crops = !crops_by_share_ && fields_["do_center_crop"].get<bool>();
    if (!fields_["do_resize"].get<bool>()) {
      if (crops) refuse("{} crops pictures without resizing them, which weft does not do", name_);
      return;
    }
    const nlohmann::json& size = fields_["size"];
    const auto [rows, cols] = sides_in(size);
    const auto [kept_rows, kept_cols] = crops ? sides_in(fields_["crop_size"]) : sides_in(size);
    bool stretches = size.is_number() ? stretches_ : !size.contains("shortest_edge");
    double crop = kept_rows / rows;
    if (crops_by_share_) {
      stretches = rows >= kLeastUncropped;
      crop = stretches ? 1 : fields_["crop_pct"].get<double>();
    } else if (kept_rows * cols != kept_cols * rows || crop > 1 || (!stretches && !crops)) {
      refuse("{} has the size {}, and weft needs one that it crops evenly to a fixed shape", name_,
             size.dump());
    }
    const int filter = fields_["resample"];
    if (filter != 2 && filter != 3)
      refuse("{} has resample = {}, and weft supports only 2 (bilinear) and 3 (bicubic)", name_,
             filter);
    sizes["rows"] = kept_rows;
    sizes["cols"] = kept_cols;
    sizes["fit_filter"] = filter;
    sizes["fit_crop"] = crop;
    sizes["fit_stretch"] = stretches ? 1 : 0;
  }

  // weft always divides by 255, so another factor goes into the mean and the deviation.
  void set_normalization(std::map<std::string, double>& sizes) const {
    const double factor =
        255 * (fields_["do_rescale"].get<bool>() ? fields_["rescale_factor"].get<double>() : 1);
    for (size_t channel = 0; channel < 3; ++channel) {
      const auto number = [&](const char* field, double neutral) {
        const nlohmann::json& all = fields_[field];
        if (all.size() > 3)
          refuse("{} has an {} for {} channels, and the limit is 3", name_, field, all.size());
        const double value =
            !fields_["do_normalize"].get<bool>()
                ? neutral
                : (all.is_array() ? all.at(std::min(channel, all.size() - 1)) : all).get<double>();
        if (value < 0 || factor <= 0)
          refuse("{} has a negative {} or rescale_factor", name_, field);
        return value / factor;
      };
      sizes[fmt::format("pixel_mean{}", channel + 1)] = number("image_mean", 0);
      sizes[fmt::format("pixel_std{}", channel + 1)] = number("image_std", 1);
    }
  }

 private:
  std::pair<double, double> sides_in(const nlohmann::json& size) const {
    if (size.is_number()) return {size, size};
    if (size.is_array()) return {size.at(0), size.at(1)};
    if (size.contains("longest_edge") && !size["longest_edge"].is_null())
      refuse("{} has a longest_edge, which weft does not support", name_);
    if (size.contains("shortest_edge")) return {size["shortest_edge"], size["shortest_edge"]};
    return {size.at("height"), size.at("width")};
  }

  std::string name_;
  nlohmann::json fields_;
  bool crops_by_share_ = false;
  bool stretches_ = false;  // What a size of one number means.
};

}  // namespace

void flatten_vision_config(nlohmann::json& config, const std::string& name) {
  for (const char* list : {"depths", "hidden_sizes"}) {
    if (!config.contains(list)) continue;
    const nlohmann::json stages = config[list];
    if (!stages.is_array() || stages.size() > kStages)
      refuse("{} has {} = {}, and weft takes a list of up to {} stages", name, list,
             printable(stages.dump()), kStages);
    for (size_t i = 0; i < kStages; ++i)
      config[element_of(list, i)] = i < stages.size() ? stages[i] : nlohmann::json(0);
  }
  const nlohmann::json size = config.value("image_size", nlohmann::json(224));
  for (size_t i = 0; i < 2; ++i)
    config[element_of("image_size", i)] = size.is_array() && size.size() == 2 ? size[i] : size;
  const nlohmann::json patch = config.value("patch_size", nlohmann::json());
  if (patch.is_array() && (patch.size() != 2 || patch[0] != patch[1]))
    refuse("{} has patch_size = {}, and weft's patches are square", name, printable(patch.dump()));
  if (patch.is_array()) config["patch_size"] = patch[0];
}

void unflatten_vision_config(nlohmann::json& config) {
  const nlohmann::json flat = config;
  for (const char* list : {"depths", "hidden_sizes", "image_size"}) {
    for (size_t i = 0; config.erase(element_of(list, i)) > 0; ++i) {
      if (flat.value(element_of("depths", i), 1) > 0)
        config[list].push_back(flat[element_of(list, i)]);
    }
  }
  if (config.contains("image_size") && config["image_size"][0] == config["image_size"][1])
    config["image_size"] = flat[element_of("image_size", 0)];
}

void read_preprocessor(const std::filesystem::path& folder, const std::string& model_type,
                       std::map<std::string, double>& sizes) {
  const std::filesystem::path path = folder / kPreprocessorConfig;
  if (std::error_code absent; !exists(path, absent)) return;
  try {
    const ImageProcessor processor(path, model_type);
    processor.set_geometry(sizes);
    processor.set_normalization(sizes);
  } catch (const nlohmann::json::exception& error) {
    refuse("{} is not as transformers writes it: {}", path.string(), error.what());
  }
}

// Without a processor of its own, a model has had its pictures stretched.
void write_preprocessor(const std::filesystem::path& folder, const Sizes& sizes, bool resizes) {
  const Fitting fitting = Fitting::of(sizes);
  const int64_t rows = sizes.count("rows"), cols = sizes.count("cols");
  nlohmann::json fields = {
      {"image_processor_type", "ViTImageProcessor"},
      {"size", {{"height", fitting.before_crop(rows)}, {"width", fitting.before_crop(cols)}}},
      {"resample", fitting ? fitting.filter : ResizeFilter::bilinear},
      {"do_resize", resizes},
      {"do_rescale", true},
      {"do_normalize", true}};
  if (!fitting.stretches && rows == cols && rows < kLeastUncropped) {
    fields["image_processor_type"] = "ConvNextImageProcessor";
    fields["size"] = {{"shortest_edge", rows}};
    fields["crop_pct"] = fitting.crop;
  } else if (!fitting.stretches || fitting.crop < 1) {
    fields["image_processor_type"] = fitting.stretches ? "DeiTImageProcessor" : "BitImageProcessor";
    if (!fitting.stretches)
      fields["size"] = {{"shortest_edge", fitting.before_crop(std::max(rows, cols))}};
    fields["do_center_crop"] = true;
    fields["crop_size"] = {{"height", rows}, {"width", cols}};
  }
  for (const std::string statistic : {"mean", "std"}) {
    const auto of = [&](int64_t channel) {
      return sizes.real(fmt::format("pixel_{}{}", statistic, channel));
    };
    fields["image_" + statistic] =
        sizes.count("channels") == 3 ? nlohmann::json{of(1), of(2), of(3)} : nlohmann::json(of(1));
  }
  write_whole_file(folder / kPreprocessorConfig, fields.dump(2) + "\n");
}

}  // namespace weft
