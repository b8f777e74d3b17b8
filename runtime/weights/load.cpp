#include "runtime/weights/load.h"

#include <algorithm>

#include "runtime/optimizers/update.h"

namespace weft {
namespace {

// Null if the head is to be loaded. One that lacks only some tensors is then an error.
const char* why_anew(WeightSource& source, const std::vector<Variable>& variables,
                     const std::string& head) {
  std::map<WeightSource::Match, int> counts;
  for (const Variable& variable : variables) {
    if (covers(head, variable.name)) ++counts[source.match(variable)];
  }
  if (counts.contains(WeightSource::Match::other_shape)) return "have it in another shape";
  const bool absent = counts.size() == 1 && counts.contains(WeightSource::Match::missing);
  return absent ? "do not have it" : nullptr;
}

}  // namespace

Names load_variables(WeightSource& source, const std::vector<Variable>& variables,
                     const Names& heads, Engine& engine) {
  Names anew;
  Names notes;
  for (const std::string& head : heads) {
    const char* why = any_covers(anew, head) ? nullptr : why_anew(source, variables, head);
    if (why == nullptr) continue;
    anew.push_back(head);
    notes.push_back(
        fmt::format("the head '{}' starts anew, since the weights {}", dotted(head), why));
  }
  for (const Variable& variable : variables) {
    if (any_covers(anew, variable.name)) continue;
    const bool is_table = variable.first_values && !variable.trainable;
    if (is_table && source.match(variable) == WeightSource::Match::missing) continue;
    const StoredTensor& stored = engine.programs().state().at(variable.name).stored;
    std::vector<float> values = source.read(variable, stored.box);
    if (!values.empty())
      engine.device().write_state(stored.offset, round_in_place(values, stored.type));
  }
  return notes;
}

std::optional<std::string> last_layer_of(const std::vector<Variable>& variables) {
  std::string scope;
  for (const Variable& variable : variables) {
    if (variable.trainable) scope = variable.scope;
  }
  const auto is_its_matrix = [&](const Variable& variable) {
    return variable.scope == scope && variable.storage.file_shape.size() > 1;
  };
  const auto is_outside = [&](const Variable& variable) { return !covers(scope, variable.name); };
  const bool is_head = !describe_scope(scope).numbered &&
                       std::ranges::any_of(variables, is_its_matrix) &&
                       std::ranges::any_of(variables, is_outside);
  return is_head ? std::optional(scope) : std::nullopt;
}

void load_state(const Checkpoint& checkpoint, Engine& engine, WeightNames naming) {
  const bool has_adapters = adapters_in(checkpoint.state().notes).rank > 0;
  std::vector<Variable> frozen;
  std::vector<StoredTensor> saved;
  for (const StateLayout::Entry& entry : engine.programs().state().entries()) {
    const StoredTensor& tensor = entry.stored;
    if (has_adapters && is_beneath_adapters(entry.variable)) {
      frozen.push_back(entry.variable);
      continue;
    }
    if (!is_step_count(tensor.name) || checkpoint.find(tensor.name) != nullptr) {
      saved.push_back(tensor);
      continue;
    }
    // A checkpoint need not hold the optimizer's count of steps, where that is the run's.
    const auto count = static_cast<float>(checkpoint.state().step);
    engine.device().write_state(tensor.offset, std::as_bytes(std::span(&count, 1)));
  }
  checkpoint.load(saved, engine.device());
  // These may be in the run's base, and in another precision.
  naming.merges_adapters = false;
  load_variables(*open_checkpoint(checkpoint, naming), frozen, {}, engine);
}

}  // namespace weft
