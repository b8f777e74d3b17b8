#include "runtime/job/provenance.h"

#include "layouts/messages.h"
#include "runtime/checkpoint/checkpoint.h"
#include "runtime/checkpoint/run_folder.h"
#include "runtime/job/hugging_face.h"

namespace weft {

RunState state_for(const DataInfo& data) {
  RunState state{.data_fingerprint = fmt::format("{:016x}", data.fingerprint), .notes = data.saved};
  for (size_t i = 0; i < data.class_names.size(); ++i)
    state.notes[fmt::format("class {}", i)] = data.class_names[i];
  return state;
}

DataInfo provenance_of(const RunState& state) {
  DataInfo data{.fingerprint = std::strtoull(state.data_fingerprint.c_str(), nullptr, 16),
                .saved = state.notes};
  while (const auto name = data.saved.extract(fmt::format("class {}", data.class_names.size())))
    data.class_names.push_back(name.mapped());
  return data;
}

DataInfo find_provenance(const Settings& settings) {
  for (const std::string& run : {settings.resume ? settings.out : "", settings.init}) {
    if (run.empty() || !run_folder_of(run)) continue;
    std::vector<std::filesystem::path> folders = list_checkpoints(run);
    folders.emplace_back(run);
    for (const std::filesystem::path& folder : folders) {
      try {
        return provenance_of(Checkpoint(folder).state());
      } catch (const InputError&) {  // Loading the weights will say what is wrong with it.
      }
    }
  }
  if (settings.init.empty()) return {};
  return {.class_names = configured_class_names(settings.init)};
}

}  // namespace weft
