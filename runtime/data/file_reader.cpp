#include "runtime/data/file_reader.h"

#include <filesystem>

#include "layouts/messages.h"
#include "runtime/data/fetch.h"
#include "runtime/data/images/image_dataset.h"
#include "runtime/data/text/text_dataset.h"

namespace weft {

std::unique_ptr<FileReader> open_files(const FileRequest& request) {
  if (request.path.empty()) refuse("--data is missing: name a file or a folder");
  std::error_code error;
  if (!std::filesystem::exists(request.path, error)) {
    if (const RemoteDataset* remote = find_remote_dataset(request.path)) {
      FileRequest fetched = request;
      fetched.path = fetch_dataset(*remote, fetch_options_from_environment()).string();
      return open_files(fetched);
    }
    refuse("cannot open the data {}: {}", request.path,
           error ? error.message() : "no such file or folder");
  }
  return request.objective == Objective::classify_images ? open_image_files(request)
                                                         : open_text_files(request);
}

}  // namespace weft
