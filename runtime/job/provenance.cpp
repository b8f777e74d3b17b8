#include "runtime/job/provenance.h"

#include "layouts/messages.h"
#include "runtime/checkpoint/checkpoint.h"
#include "runtime/checkpoint/run_folder.h"

namespace weft {

Provenance provenance_of(const RunState& state) {
  Provenance provenance{std::strtoull(state.data_fingerprint.c_str(), nullptr, 16)};
  const auto dark = state.notes.find("dark_background");
  provenance.dark_background = dark == state.notes.end() || dark->second == "true";
  if (const auto share = state.notes.find("figure_share"); share != state.notes.end()) {
    provenance.figure_share = parse_real(share->second, "the checkpoint's figure_share", 0, 1);
  }
  for (int i = 0; state.notes.contains(fmt::format("class {}", i)); ++i) {
    provenance.class_names.push_back(state.notes.at(fmt::format("class {}", i)));
  }
  return provenance;
}

Provenance Provenance::of(const DataInfo& data) {
  return {data.fingerprint, data.class_names, data.dark_background, data.figure_share};
}

std::map<std::string, std::string> Provenance::to_notes() const {
  std::map<std::string, std::string> notes = {
      {"dark_background", dark_background ? "true" : "false"},
      {"figure_share", fmt::format("{}", figure_share)}};
  for (size_t i = 0; i < class_names.size(); ++i)
    notes[fmt::format("class {}", i)] = class_names[i];
  return notes;
}

Names former_class_names(const Settings& settings) {
  for (const std::string& run : {settings.resume ? settings.out : "", settings.init}) {
    if (run.empty() || !run_folder_of(run)) continue;
    std::vector<std::filesystem::path> folders = list_checkpoints(run);
    folders.emplace_back(run);
    for (const std::filesystem::path& folder : folders) {
      try {
        return provenance_of(Checkpoint(folder).state()).class_names;
      } catch (const Error&) {  // Loading the weights will say what is wrong with it.
      }
    }
  }
  return {};
}

}  // namespace weft
