#include "runtime/job/class_config.h"

#include <nlohmann/json.hpp>

#include "layouts/messages.h"
#include "runtime/files/files.h"

namespace weft {
namespace {

std::string default_label(int64_t number) { return fmt::format("LABEL_{}", number); }

}  // namespace

ConfiguredClasses read_classes(const nlohmann::json& config, const std::string& name) {
  const nlohmann::json labels = config.value("id2label", nlohmann::json());
  const nlohmann::json count = config.value("num_labels", nlohmann::json());
  ConfiguredClasses classes{labels.is_object()          ? std::ssize(labels)
                            : count.is_number_integer() ? count.get<int64_t>()
                                                        : 2};
  const nlohmann::json problem = config.value("problem_type", nlohmann::json());
  if (classes.count < 2 || !(problem.is_null() || problem == "single_label_classification")) {
    refuse(
        "{} has {} label{} and the problem_type {}, and weft only chooses one of several classes",
        name, classes.count, classes.count == 1 ? "" : "s", printable(problem.dump()));
  }
  bool are_named = false;
  for (int64_t i = 0; i < classes.count && labels.is_object(); ++i) {
    const nlohmann::json label = labels.value(std::to_string(i), nlohmann::json());
    if (label.is_null()) refuse("{} has no class {} in its id2label", name, i);
    classes.names.push_back(label.is_string() ? label.get<std::string>() : label.dump());
    are_named = are_named || classes.names.back() != default_label(i);
  }
  if (!are_named) classes.names.clear();
  return classes;
}

nlohmann::json class_fields(const ConfiguredClasses& classes) {
  nlohmann::json fields;
  for (int64_t i = 0; i < classes.count; ++i) {
    const std::string label = i < std::ssize(classes.names) ? classes.names[i] : default_label(i);
    fields["id2label"][std::to_string(i)] = label;
    fields["label2id"][label] = i;
  }
  return fields;
}

}  // namespace weft
