// An HTTP server on the loopback interface, which stands in for a mirror.
#pragma once

#include <atomic>
#include <functional>
#include <map>
#include <string>
#include <thread>

#include "runtime/cluster/descriptor.h"

namespace weft::test {

class Mirror {
 public:
  // The whole response for each path. An empty one leaves the client waiting; other paths give 404.
  explicit Mirror(std::map<std::string, std::string> responses);
  // Makes each whole response from the whole request, on the server's own thread.
  explicit Mirror(std::function<std::string(const std::string&)> answer);
  ~Mirror();

  static std::string ok(const std::string& body);
  static std::string path_of(const std::string& request);
  const std::string& url() const { return url_; }
  int files_served() const { return served_; }

 private:
  void serve();

  std::function<std::string(const std::string&)> answer_;
  Descriptor listener_;
  std::string url_;
  std::atomic<int> served_ = 0;
  std::thread thread_;
};

}  // namespace weft::test
