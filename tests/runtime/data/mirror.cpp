#include "tests/runtime/data/mirror.h"

#include <netinet/in.h>
#include <sys/socket.h>

#include <cstdlib>

#include "layouts/messages.h"

namespace weft::test {

Mirror::Mirror(std::map<std::string, std::string> responses)
    : Mirror([responses = std::move(responses)](const std::string& request) {
        const auto found = responses.find(path_of(request));
        return found == responses.end() ? "HTTP/1.1 404 Not Found\r\nContent-Length: 0\r\n\r\n"
                                        : found->second;
      }) {}

Mirror::Mirror(std::function<std::string(const std::string&)> answer)
    : answer_(std::move(answer)), listener_(socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0)) {
  sockaddr_in address{.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
  socklen_t size = sizeof address;
  auto* generic = reinterpret_cast<sockaddr*>(&address);
  if (bind(listener_.get(), generic, size) != 0 || listen(listener_.get(), 16) != 0 ||
      getsockname(listener_.get(), generic, &size) != 0) {
    fail("Cannot listen on the loopback interface.");
  }
  url_ = fmt::format("http://127.0.0.1:{}/", ntohs(address.sin_port));
  setenv("no_proxy", "127.0.0.1", 1);
  thread_ = std::thread([this] { serve(); });
}

Mirror::~Mirror() {
  shutdown(listener_.get(), SHUT_RDWR);
  thread_.join();
}

std::string Mirror::ok(const std::string& body) {
  return fmt::format("HTTP/1.1 200 OK\r\nContent-Length: {}\r\n\r\n", body.size()) + body;
}

std::string Mirror::path_of(const std::string& request) {
  const size_t start = request.find(' ') + 1;
  return request.substr(start, request.find(' ', start) - start);
}

void Mirror::serve() {
  while (true) {
    const Descriptor client(accept4(listener_.get(), nullptr, nullptr, SOCK_CLOEXEC));
    if (client.get() < 0) return;
    std::string request;
    char byte = 0;
    while (!request.ends_with("\r\n\r\n") && recv(client.get(), &byte, 1, 0) == 1) request += byte;
    const std::string response = answer_(request);
    served_ += response.starts_with("HTTP/1.1 404") ? 0 : 1;
    if (response.empty()) recv(client.get(), &byte, 1, 0);
    send(client.get(), response.data(), response.size(), MSG_NOSIGNAL);
  }
}

}  // namespace weft::test
