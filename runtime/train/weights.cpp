#include "runtime/train/weights.h"

#include <algorithm>
#include <cstdio>

#include "runtime/data/safetensors.h"
#include "runtime/data/tokenizer.h"
#include "runtime/train/checkpoint/checkpoint.h"
#include "runtime/train/graphs.h"
#include "runtime/train/hugging_face.h"
#include "runtime/train/update.h"

namespace weft {
namespace {

namespace fs = std::filesystem;

// A box of a variable, dense in the order of its dimensions in memory.
using Read = std::function<std::vector<float>(const Variable&, const Box&)>;

bool is_weight(const Variable& variable) { return !is_within(variable.scope, kOptimizerScope); }

std::string to_string(const std::vector<int64_t>& sizes) {
  Names parts;
  for (int64_t size : sizes) parts.push_back(std::to_string(size));
  return "[" + join(parts) + "]";
}

// The same elements with their dimensions in `order`.
std::vector<float> reordered(std::vector<float> values, const Shape& shape, const Names& order) {
  if (order == shape.names() || values.empty()) return values;
  const Local local{&shape, {}, kernels::dense_view(0, DType::f32, shape.sizes())};
  const kernels::View view = local.ordered(order);
  std::vector<float> result(values.size());
  std::vector<int64_t> index(view.rank());
  int64_t offset = 0;
  for (float& value : result) {
    value = values[offset];
    for (int d = view.rank() - 1; d >= 0; index[d--] = 0) {
      offset += view.strides[d];
      if (++index[d] < view.extents[d]) break;
      offset -= view.strides[d] * view.extents[d];
    }
  }
  return result;
}

class FileWeights {
 public:
  explicit FileWeights(const Job& job)
      : path_(job.settings().init),
        files_(path_),
        prefix_(job.model().hugging_face ? job.model().hugging_face->prefix : "") {}

  std::vector<float> read(const Variable& variable, const Box& box) {
    const TensorEntry& entry = find(variable.name);
    if (entry.shape != variable.storage.file_shape) {
      refuse("'{}' in {} has the shape {}, and the model needs {}", entry.name, path_,
             to_string(entry.shape), to_string(variable.storage.file_shape));
    }
    used_.insert(entry.name);
    std::vector<int64_t> sizes;
    Box part;
    Shape part_shape;
    for (const std::string& name : variable.storage.file_order) {
      const int d = variable.shape.find(name);
      sizes.push_back(variable.shape[d].size);
      part.push_back(box[d]);
      part_shape.push_back({name, box[d].size()});
    }
    std::vector<float> values(volume(box));
    if (!values.empty()) files_.read(entry.name, sizes, part, values);
    return reordered(std::move(values), part_shape, variable.shape.names());
  }

  Names unused() const {
    Names names = files_.names();
    std::erase_if(names, [&](const std::string& name) {  // Masks are saved beside real weights.
      return used_.contains(name) || name.ends_with(".attn.bias") ||
             name.ends_with("masked_bias") || name.ends_with("position_ids");
    });
    return names;
  }

 private:
  const TensorEntry& find(const std::string& name) const {
    Names spellings = {name};
    if (name.ends_with("Norm.weight"))
      spellings.push_back(name.substr(0, name.size() - 6) + "gamma");
    if (name.ends_with("Norm.bias")) spellings.push_back(name.substr(0, name.size() - 4) + "beta");
    for (const std::string& spelling : spellings) {
      const TensorEntry* entry = files_.find(spelling);
      if (entry == nullptr && spelling.starts_with(prefix_))
        entry = files_.find(spelling.substr(prefix_.size()));
      if (entry != nullptr) return *entry;
    }
    refuse("{} has no tensor '{}'. {}", path_, name, suggest(name, files_.names()));
  }

  std::string path_;
  TensorFiles files_;
  std::string prefix_;
  std::set<std::string> used_;
};

std::vector<float> read_saved(const Checkpoint& checkpoint, const Variable& variable,
                              const Box& box) {
  const SavedTensor* saved = checkpoint.find(variable.name);
  if (saved == nullptr)
    refuse("{} has no tensor '{}'", checkpoint.folder().string(), variable.name);
  if (saved->shape != variable.shape.sizes()) {
    refuse("'{}' in {} has the shape {}, and the model needs {}", variable.name,
           checkpoint.folder().string(), to_string(saved->shape), to_string(variable.shape));
  }
  std::vector<float> values(volume(box));
  if (!values.empty()) checkpoint.read(variable.name, box, values);
  return values;
}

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

// Calls `use`, which is not collective, with a reader of the job's `init`.
Provenance with_weights(Cluster& cluster, const Job& job,
                        const std::function<void(const Read&)>& use) {
  const std::string& path = job.settings().init;
  const auto note = [&](const Names& unused) {
    if (unused.empty() || cluster.rank() != 0) return;
    fmt::print(stderr, "note: the model does not use {} of the tensors in {}, such as '{}'\n",
               unused.size(), path, printable(unused[0], 100));
  };
  if (run_folder_of(path)) {
    std::set<std::string> used;
    const auto checkpoint = use_newest_checkpoint(cluster, path, [&](const Checkpoint& saved) {
      use([&](const Variable& variable, const Box& box) {
        used.insert(variable.name);
        return read_saved(saved, variable, box);
      });
    });
    if (!checkpoint) refuse("the run {} has no checkpoint yet", path);
    Names unused;
    for (const SavedTensor& tensor : checkpoint->tensors()) {
      if (!used.contains(tensor.name) &&
          !tensor.name.starts_with(kOptimizerScope + std::string(".")))
        unused.push_back(tensor.name);
    }
    note(unused);
    return provenance_of(checkpoint->state());
  }
  cluster.together([&] {
    FileWeights weights(job);
    use([&](const Variable& variable, const Box& box) { return weights.read(variable, box); });
    note(weights.unused());
  });
  return {};
}

// A key/value cache is the one kind of variable that no file has.
std::vector<Variable> weights_of(const Job& job) {
  const auto graph = predicting_graph(job, Target{Rules()});
  std::vector<Variable> variables;
  for (const Graph::Stored& stored : graph->stored()) {
    if (is_weight(stored.variable)) variables.push_back(stored.variable);
  }
  return variables;
}

}  // namespace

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
    std::vector<fs::path> folders = list_checkpoints(run);
    folders.emplace_back(run);
    for (const fs::path& folder : folders) {
      try {
        return provenance_of(Checkpoint(folder).state()).class_names;
      } catch (const Error&) {  // Loading the weights will say what is wrong with it.
      }
    }
  }
  return {};
}

Provenance load_weights(Cluster& cluster, const Job& job, Engine& engine) {
  return with_weights(cluster, job, [&](const Read& read) {
    for (const Variable& variable : weights_of(job)) {
      const StoredTensor& stored = engine.programs().state().at(variable.name).stored;
      const std::vector<float> values = read(variable, stored.box);
      if (!values.empty())
        engine.device().write_state(stored.offset, std::as_bytes(std::span(values)));
    }
  });
}

Names copy_tokenizer(const Job& job, const fs::path& folder) {
  fs::path source = job.settings().tokenizer;
  if (source.empty() || !job.reads_text()) return {};
  if (fs::is_directory(source)) source /= "tokenizer.json";
  Names names;
  const auto copy = [&](const fs::path& from, const std::string& name) {
    if (!fs::exists(from)) return;
    AtomicFile file(folder / name);
    file.append(read_whole_file(from, 100'000'000));
    file.commit();
    names.push_back(name);
  };
  copy(source, "tokenizer.json");
  copy(source.parent_path() / "tokenizer_config.json", "tokenizer_config.json");
  return names;
}

Names export_weights(Cluster& cluster, const Job& job, const fs::path& folder) {
  Names names = {"model.safetensors"};
  const std::vector<Variable> variables = weights_of(job);
  with_weights(cluster, job, [&](const Read& read) {
    if (cluster.rank() != 0) return;
    std::error_code error;
    if (fs::create_directories(folder, error); error) {
      refuse("cannot make the folder {}: {}", folder.string(), error.message());
    }
    std::vector<TensorEntry> entries;
    entries.reserve(variables.size());
    for (const Variable& variable : variables)
      entries.push_back({variable.name, "F32", variable.storage.file_shape});
    SafetensorsWriter writer(folder / names[0], entries, {{"format", "pt"}});
    for (const Variable& variable : variables) {
      const std::vector<float> values = reordered(read(variable, whole_box(variable.shape)),
                                                  variable.shape, variable.storage.file_order);
      writer.append(std::as_bytes(std::span(values)));
    }
    writer.commit();
  });
  if (cluster.rank() != 0) return {};
  // A key left at 0 for the model to work out has the size of the dimension of that name.
  std::map<std::string, double> values = job.sizes().values();
  for (const Variable& variable : variables) {
    for (const Dim& dim : variable.shape) {
      const auto key = values.find(dim.name);
      if (key != values.end() && key->second == 0) key->second = static_cast<double>(dim.size);
    }
  }
  const Sizes sizes(values);
  const std::optional<HuggingFaceForm>& form = job.model().hugging_face;
  if (form && std::ranges::all_of(form->extensions,
                                  [&](const std::string& key) { return sizes.real(key) == 0; })) {
    const std::string& tokenizer = job.settings().tokenizer;
    write_config(
        folder / "config.json", *form, sizes,
        tokenizer.empty() ? std::nullopt : Tokenizer::load(tokenizer).special().end_of_text);
    names.emplace_back("config.json");
  }
  for (std::string& name : copy_tokenizer(job, folder)) names.push_back(std::move(name));
  return names;
}

}  // namespace weft
