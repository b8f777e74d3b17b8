#include "runtime/data/dataset.h"

#include <filesystem>

#include "layouts/text.h"
#include "runtime/data/images/image_dataset.h"
#include "runtime/data/text/text_dataset.h"

namespace weft {

std::unique_ptr<Dataset> open_dataset(const DataRequest& request) {
  if (request.path.empty()) refuse("No data was given. Name a file or a folder with --data.");
  std::error_code error;
  if (!std::filesystem::exists(request.path, error)) {
    refuse("Cannot open the data {}: {}.", request.path,
           error ? error.message() : "no such file or folder");
  }
  return request.objective == Objective::classify_images ? open_images(request)
                                                         : open_text(request);
}

}  // namespace weft
