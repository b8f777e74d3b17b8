#include "runtime/graph/tracing.h"

#include <algorithm>

namespace weft {

bool is_adapter(std::string_view variable) {
  const auto is_weight_of = [&](const std::string& half) {
    return variable.ends_with("." + half + ".weight");
  };
  return is_weight_of(kAdapterDown) || is_weight_of(kAdapterUp);
}

std::string dotted(std::string path) {
  std::ranges::replace(path, '/', '.');
  return path;
}

bool covers(std::string_view scope, std::string_view name) {
  std::string start = dotted(std::string(scope));
  if (!start.ends_with('.')) start += '.';
  return scope.empty() || (dotted(std::string(name)) + '.').starts_with(start);
}

bool any_covers(const Names& scopes, std::string_view name) {
  return std::ranges::any_of(scopes, [&](const std::string& scope) { return covers(scope, name); });
}

}  // namespace weft
