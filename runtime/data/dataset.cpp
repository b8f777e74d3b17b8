#include "runtime/data/dataset.h"

#include <filesystem>

#include "layouts/messages.h"
#include "runtime/data/fetch.h"
#include "runtime/data/images/image_dataset.h"
#include "runtime/data/text/text_dataset.h"

namespace weft {

std::unique_ptr<Dataset> open_dataset(const DataRequest& request) {
  if (request.path.empty()) refuse("no data was given. Name a file or a folder with --data");
  std::error_code error;
  if (!std::filesystem::exists(request.path, error)) {
    if (const RemoteDataset* remote = find_remote_dataset(request.path)) {
      DataRequest fetched = request;
      fetched.path = fetch_dataset(*remote, fetch_options_from_environment()).string();
      return open_dataset(fetched);
    }
    refuse("cannot open the data {}: {}", request.path,
           error ? error.message() : "no such file or folder");
  }
  return request.objective == Objective::classify_images ? open_images(request)
                                                         : open_text(request);
}

}  // namespace weft
