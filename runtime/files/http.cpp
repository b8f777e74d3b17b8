#include "runtime/files/http.h"

#include <curl/curl.h>

#include <charconv>
#include <exception>

#include "layouts/messages.h"
#include "runtime/files/files.h"

namespace weft {
namespace {

struct Transfer {
  const HttpRequest& request;
  HttpReply reply;
  std::exception_ptr error;  // An exception must not pass through libcurl.
};

size_t on_header(char* data, size_t /*one*/, size_t count, void* context) {
  HttpReply& reply = static_cast<Transfer*>(context)->reply;
  std::string_view line(data, count);
  line = line.substr(0, line.find_last_not_of(" \t\r\n") + 1);
  if (line.starts_with("HTTP/")) {  // "HTTP/1.1 200 OK" starts each answer.
    std::from_chars(data + (line.find(' ') + 1), data + line.size(), reply.status);
    std::erase_if(reply.headers,
                  [](const auto& header) { return !header.first.starts_with("x-"); });
  } else if (const size_t colon = line.find(':'); colon != std::string_view::npos) {
    const size_t value = std::min(line.find_first_not_of(" \t", colon + 1), line.size());
    reply.headers.emplace(lower_case(line.substr(0, colon)), line.substr(value));
  }
  return count;
}

size_t on_body(char* data, size_t /*one*/, size_t count, void* context) {
  auto& transfer = *static_cast<Transfer*>(context);
  try {
    return !transfer.request.take || transfer.request.take(transfer.reply, {data, count}) ? count
                                                                                          : 0;
  } catch (...) {
    transfer.error = std::current_exception();
    return 0;
  }
}

}  // namespace

std::string HttpReply::header(const std::string& name) const {
  const auto found = headers.find(name);
  return found == headers.end() ? "" : found->second;
}

int64_t HttpReply::number(const std::string& name) const {
  const std::string text = header(name);
  int64_t value = -1;
  std::from_chars(text.data(), text.data() + text.size(), value);
  return std::max<int64_t>(value, -1);
}

HttpReply send_request(const HttpRequest& request) {
  const std::unique_ptr<CURL, void (*)(CURL*)> curl(curl_easy_init(), curl_easy_cleanup);
  if (!curl) fail("libcurl cannot start");
  const auto set = [&](CURLoption option, auto value) {
    const CURLcode status = curl_easy_setopt(curl.get(), option, value);
    if (status != CURLE_OK)
      fail("libcurl refuses option {}: {}", static_cast<int>(option), curl_easy_strerror(status));
  };
  Transfer transfer{request};
  char message[CURL_ERROR_SIZE] = "";
  set(CURLOPT_URL, request.url.c_str());
  set(CURLOPT_USERAGENT, "weft");
  set(CURLOPT_ERRORBUFFER, message);
  set(CURLOPT_FAILONERROR, 1L);
  set(CURLOPT_FOLLOWLOCATION, 1L);
  set(CURLOPT_MAXREDIRS, 5L);
  set(CURLOPT_NOSIGNAL, 1L);
  set(CURLOPT_CONNECTTIMEOUT, long{request.patience_seconds});
  set(CURLOPT_LOW_SPEED_TIME, long{request.patience_seconds});
  set(CURLOPT_LOW_SPEED_LIMIT, 1000L);
  set(CURLOPT_HEADERFUNCTION, on_header);
  set(CURLOPT_HEADERDATA, &transfer);
  set(CURLOPT_WRITEFUNCTION, on_body);
  set(CURLOPT_WRITEDATA, &transfer);
  set(CURLOPT_NOBODY, request.take ? 0L : 1L);
  if (request.first_byte > 0) set(CURLOPT_RANGE, fmt::format("{}-", request.first_byte).c_str());
  if (!request.token.empty()) {
    set(CURLOPT_HTTPAUTH, CURLAUTH_BEARER);
    set(CURLOPT_XOAUTH2_BEARER, request.token.c_str());
  }

  const CURLcode status = curl_easy_perform(curl.get());
  if (transfer.error) std::rethrow_exception(transfer.error);
  if (status != CURLE_OK)
    transfer.reply.fault = message[0] != '\0' ? message : curl_easy_strerror(status);
  return std::move(transfer.reply);
}

}  // namespace weft
