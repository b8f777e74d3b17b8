#include "tests/runtime/data/mirror.h"

#include <netinet/in.h>
#include <sys/socket.h>

#include <cstdlib>

#include "layouts/messages.h"

namespace weft::test {

Mirror::Mirror(std::map<std::string, std::string> responses)
    : responses_(std::move(responses)), listener_(socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0)) {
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

void Mirror::serve() {
  while (true) {
    const Descriptor client(accept4(listener_.get(), nullptr, nullptr, SOCK_CLOEXEC));
    if (client.get() < 0) return;
    std::string request;
    char byte = 0;
    while (!request.ends_with("\r\n\r\n") && recv(client.get(), &byte, 1, 0) == 1) request += byte;
    const size_t start = request.find(' ') + 1;
    const auto found = responses_.find(request.substr(start, request.find(' ', start) - start));
    served_ += found == responses_.end() ? 0 : 1;
    const std::string response = found == responses_.end()
                                     ? "HTTP/1.1 404 Not Found\r\nContent-Length: 0\r\n\r\n"
                                     : found->second;
    if (response.empty()) recv(client.get(), &byte, 1, 0);
    send(client.get(), response.data(), response.size(), MSG_NOSIGNAL);
  }
}

}  // namespace weft::test
