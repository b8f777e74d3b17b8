// The environment variables of Hugging Face's libraries, with their order of precedence.
#include <unistd.h>

#include <cstdlib>
#include <sstream>

#include "layouts/messages.h"
#include "runtime/files/files.h"
#include "runtime/files/hub.h"
#include "runtime/files/text_stream.h"

namespace weft {
namespace {

std::string first_variable(std::initializer_list<const char*> names, const std::string& otherwise) {
  for (const char* name : names) {
    if (const char* value = std::getenv(name); value != nullptr && *value != '\0') return value;
  }
  return otherwise;
}

bool is_switched_on(std::initializer_list<const char*> names) {
  const std::string value = lower_case(first_variable(names, ""));
  return value == "1" || value == "on" || value == "yes" || value == "true";
}

// A path in a variable may start with ~, where no shell has expanded it.
std::filesystem::path path_variable(std::initializer_list<const char*> names,
                                    const std::string& otherwise) {
  const std::string path = first_variable(names, otherwise);
  if (!path.starts_with("~/")) return path;
  const std::string home = first_variable({"HOME"}, "");
  if (home.empty()) refuse("there is no folder to download models into. Set HF_HOME");
  return home + path.substr(1);
}

}  // namespace

HubSettings hub_settings_from_environment() {
  HubSettings hub;
  hub.endpoint = first_variable({"HF_ENDPOINT"}, hub.endpoint);
  hub.endpoint.erase(hub.endpoint.find_last_not_of('/') + 1);
  hub.offline = is_switched_on({"HF_HUB_OFFLINE", "TRANSFORMERS_OFFLINE"});
  const std::filesystem::path home =
      path_variable({"HF_HOME"}, first_variable({"XDG_CACHE_HOME"}, "~/.cache") + "/huggingface");
  hub.cache = path_variable({"HF_HUB_CACHE", "HUGGINGFACE_HUB_CACHE"}, home / "hub");

  std::string token = first_variable({"HF_TOKEN", "HUGGING_FACE_HUB_TOKEN"}, "");
  const std::filesystem::path file = path_variable({"HF_TOKEN_PATH"}, home / "token");
  // In a cache that several people share, the file may be another's and unreadable.
  if (token.empty() && access(file.c_str(), R_OK) == 0) token = read_text_file(file, 10'000);
  if (!is_switched_on({"HF_HUB_DISABLE_IMPLICIT_TOKEN"})) std::istringstream(token) >> hub.token;
  return hub;
}

}  // namespace weft
