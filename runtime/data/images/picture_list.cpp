#include "runtime/data/images/picture_list.h"

#include <nlohmann/json.hpp>

#include "layouts/messages.h"
#include "runtime/files/files.h"

namespace weft {

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(PictureList, paths, samples, digest)

void keep_picture_lists(const Dataset& dataset, const std::filesystem::path& run) {
  const auto* folders = dynamic_cast<const ListsPictures*>(&dataset);
  const PictureLists lists = folders != nullptr ? folders->picture_lists() : PictureLists();
  if (lists.empty()) return;
  write_whole_file(run / kPictureListName,
                   bytes_of(nlohmann::json::to_msgpack({{"version", 1}, {"splits", lists}})));
}

PictureLists read_picture_lists(const std::filesystem::path& run) {
  constexpr int64_t kMostBytes = 4'000'000'000;
  const std::filesystem::path path = run / kPictureListName;
  if (!std::filesystem::exists(path)) return {};
  try {
    const auto json = nlohmann::json::from_msgpack(read_whole_file(path, kMostBytes));
    if (json.at("version") != 1)
      refuse("{} is of a later version. Use a newer weft", path.string());
    return json.at("splits").get<PictureLists>();
  } catch (const nlohmann::json::exception&) {
    refuse("{} is damaged. Without it, the run goes on only with all of its pictures",
           path.string());
  }
}

}  // namespace weft
