// A Session's stored tensors: in and out of memory, checkpoints and safetensors.
#include <cstring>

#include "runtime/checkpoint/run_folder.h"
#include "runtime/checkpoint/run_lock.h"
#include "runtime/checkpoint/writer.h"
#include "runtime/optimizers/update.h"
#include "runtime/train/session_state.h"
#include "runtime/weights/load.h"
#include "runtime/weights/write.h"

namespace weft {
namespace {

// The count that keys random numbers. It is kept on the host, but read and written like a tensor.
constexpr const char* kSteps = "weft.steps";

std::vector<Variable> weights_in(const Engine& engine) {
  std::vector<Variable> variables;
  for (const StateLayout::Entry& entry : engine.programs().state().entries()) {
    if (!is_optimizer_state(entry.variable.name)) variables.push_back(entry.variable);
  }
  return variables;
}

}  // namespace

std::vector<float> Session::read(const std::string& name) {
  if (name == kSteps) return {static_cast<float>(state_->steps)};
  Engine& engine = state_->engine();
  const StateLayout::Entry& entry = engine.programs().state().at(name);
  std::string mine(entry.stored.primary ? volume(entry.stored.box) * sizeof(float) : 0, '\0');
  if (!mine.empty())
    engine.device().read_state(entry.stored.offset, std::as_writable_bytes(std::span(mine)));
  const Names parts = state_->cluster.all_gather(mine);

  const Shape& shape = entry.variable.shape;
  const Mesh& mesh = engine.programs().target().rules.mesh();
  const kernels::View whole = kernels::dense_view(0, DType::f32, shape.sizes());
  std::vector<float> values(shape.elements());
  for (int rank = 0; rank < mesh.size(); ++rank) {
    if (parts[rank].empty()) continue;
    const char* next = parts[rank].data();
    const Box box = box_of(shape, entry.layout, mesh, mesh.coordinates(rank));
    for_each_run(narrow(whole, whole_box(shape), box), [&](int64_t offset, int64_t count) {
      std::memcpy(&values[offset], next, count * sizeof(float));
      next += count * sizeof(float);
    });
  }
  return values;
}

void Session::write(const std::string& name, std::span<const float> values) {
  if (name == kSteps) {
    if (values.size() != 1 || !(values[0] >= 0 && values[0] < 0x1p31F))
      refuse("'{}' is one number from 0 up", name);
    state_->steps = static_cast<int64_t>(values[0]);
    return;
  }
  Engine& engine = state_->engine();
  const StateLayout::Entry& entry = engine.programs().state().at(name);
  const Shape& shape = entry.variable.shape;
  if (std::ssize(values) != shape.elements())
    refuse("'{}' is {}, but {} values were given", name, to_string(shape), values.size());
  std::vector<std::byte> mine(volume(entry.stored.box) * sizeof(float));
  copy_box(values.data(), whole_box(shape), entry.stored.box, mine.data());
  if (!mine.empty()) engine.device().write_state(entry.stored.offset, mine);
}

std::vector<std::string> Session::stored() {
  Names names = {kSteps};
  for (const StoredTensor& tensor : state_->engine().programs().stored_tensors())
    names.push_back(tensor.name);
  return names;
}

// A checkpoint is numbered by the steps, but after all that the folder has. So saving twice at one
// step, or after restoring an earlier one, still gives the newest.
void Session::save(const std::string& folder) {
  Engine& engine = state_->engine();
  Cluster& cluster = state_->cluster;
  cluster.together([&] {
    if (run_folder_of(folder))
      refuse("{} is a run of the train command. Save to another folder", folder);
  });
  const RunLock lock(cluster, folder, /*resume=*/true);
  const std::vector<std::filesystem::path> earlier = list_checkpoints(folder);
  const int64_t newest = std::stoll(cluster.broadcast(std::to_string(
      earlier.empty() ? -1 : step_of_checkpoint(earlier.back().filename()).value_or(-1))));
  CheckpointWriter writer(cluster, engine.device(), folder, engine.programs().stored_tensors(),
                          newest);
  writer.save({.step = std::max(state_->steps, newest + 1),
               .notes = {{kSteps, std::to_string(state_->steps)}}});
  writer.finish();
}

bool Session::restore(const std::string& folder) {
  Engine& engine = state_->engine();
  const auto checkpoint = use_newest_checkpoint(
      state_->cluster, folder, [&](const Checkpoint& saved) { load_state(saved, engine); });
  if (!checkpoint) return false;
  const RunState& run = checkpoint->state();
  state_->steps = run.notes.contains(kSteps)
                      ? parse_count(run.notes.at(kSteps), "the checkpoint's steps", 0, INT64_MAX)
                      : run.step;
  return true;
}

// Reading is collective, so if rank 0 cannot write, it still has to read the rest with the others.
void Session::save_weights(const std::string& file) {
  const std::vector<Variable> variables = weights_in(state_->engine());
  size_t done = 0;
  std::exception_ptr failure;
  try {
    if (rank() == 0)
      write_weights(file, variables,
                    [&](const Variable& /*next*/) { return read(variables[done++].name); });
  } catch (const std::exception&) {
    failure = std::current_exception();
  }
  while (done < variables.size()) read(variables[done++].name);
  state_->cluster.together([&] {
    if (failure) std::rethrow_exception(failure);
  });
}

std::vector<std::string> Session::load_weights(const std::string& path, const Names& heads) {
  Engine& engine = state_->engine();
  Names notes;
  with_weights(state_->cluster, path, {}, [&](WeightSource& source) {
    notes = load_variables(source, weights_in(engine), heads, engine);
  });
  return notes;
}

}  // namespace weft
