// Stands in for the Hugging Face Hub on the loopback interface, with the one model acme/tiny.
#pragma once

#include <map>
#include <mutex>
#include <string>
#include <vector>

#include "tests/runtime/data/mirror.h"

namespace weft::test {

// As on the Hub, a safetensors file is a redirect to a store, which is another server.
class MockHub {
 public:
  using Files = std::map<std::string, std::string>;
  struct Quirks {
    size_t breaks_after = SIZE_MAX;  // The store hangs up after so many bytes of an answer.
    size_t has_only = SIZE_MAX;      // It never sends the bytes of a file from here on.
    bool ignores_ranges = false;
    bool spoils_files = false;
    std::string refusal;  // A status and headers, with which the Hub answers everything.
  };

  // Gives the new commit, which becomes `main`.
  std::string publish(Files files);
  void set(Quirks quirks);

  std::string endpoint() const { return hub_.url().substr(0, hub_.url().size() - 1); }
  // The requests since the last call, each with its headers.
  std::vector<std::string> take_requests();

 private:
  std::string answer_as_hub(const std::string& request);
  std::string answer_as_store(const std::string& request);

  std::mutex mutex_;
  std::map<std::string, Files> commits_;
  std::string main_;
  Quirks quirks_;
  std::vector<std::string> requests_;
  Mirror store_{[this](const std::string& request) { return answer_as_store(request); }};
  Mirror hub_{[this](const std::string& request) { return answer_as_hub(request); }};
};

}  // namespace weft::test
