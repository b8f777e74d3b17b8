// One HTTP request through libcurl, with its redirects.
#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <string>
#include <string_view>

namespace weft {

struct HttpReply {
  int status = 0;  // Of the last answer, or 0 without one.
  // By their names in lower case. Those that start with "x-" are from the first answer that has
  // them, even a redirect, and the others are from the last.
  std::map<std::string, std::string> headers;
  // Why the server or the network failed, or nothing. A status of 400 or more is a failure.
  std::string fault;

  // Empty if there is none.
  std::string header(const std::string& name) const;
  // -1 if there is none, or if it is not a count.
  int64_t number(const std::string& name) const;
};

struct HttpRequest {
  std::string url;
  std::string token;       // Goes to the URL's own host, and not along a redirect to another.
  int64_t first_byte = 0;  // A server that skips to it answers 206, and one that cannot, 200.
  int patience_seconds = 30;
  // Gets the body piece by piece, and stops the transfer by giving false or by throwing. Without
  // it, only the headers are asked for.
  std::function<bool(const HttpReply&, std::string_view)> take;
};

HttpReply send_request(const HttpRequest& request);

}  // namespace weft
