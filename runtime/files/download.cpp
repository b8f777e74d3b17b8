#include "runtime/files/download.h"

#include <curl/curl.h>
#include <unistd.h>

#include <algorithm>
#include <exception>

#include "layouts/messages.h"

namespace weft {
namespace {

constexpr int64_t kBarWidth = 24;

struct Transfer {
  std::string name;
  AtomicFile& out;
  int64_t max_bytes;
  bool too_large = false;
  int64_t shown_percent = -1;
  std::exception_ptr error;  // An exception must not pass through libcurl.
};

size_t on_data(char* data, size_t /*one*/, size_t count, void* context) {
  auto& transfer = *static_cast<Transfer*>(context);
  transfer.too_large = transfer.out.size() + count > transfer.max_bytes;
  if (transfer.too_large) return 0;
  try {
    transfer.out.append({data, count});
    return count;
  } catch (...) {
    transfer.error = std::current_exception();
    return 0;
  }
}

int on_progress(void* context, curl_off_t total, curl_off_t done, curl_off_t /*to_send*/,
                curl_off_t /*sent*/) {
  auto& transfer = *static_cast<Transfer*>(context);
  const int64_t percent = total > 0 ? std::min<int64_t>(done * 100 / total, 100) : -1;
  if (percent == transfer.shown_percent) return 0;
  transfer.shown_percent = percent;
  const std::string bar(std::max<int64_t>(percent, 0) * kBarWidth / 100, '#');
  std::fputs(fmt::format("\r  {} [{:<{}}] {:3}% of {}\x1B[K", transfer.name, bar, kBarWidth,
                         percent, format_bytes(total))
                 .c_str(),
             stderr);
  return 0;
}

}  // namespace

std::string download(const std::string& url, AtomicFile& out, int64_t max_bytes,
                     int patience_seconds) {
  const std::unique_ptr<CURL, void (*)(CURL*)> curl(curl_easy_init(), curl_easy_cleanup);
  if (!curl) fail("libcurl cannot start");
  const auto set = [&](CURLoption option, auto value) {
    const CURLcode status = curl_easy_setopt(curl.get(), option, value);
    if (status != CURLE_OK)
      fail("libcurl refuses option {}: {}", static_cast<int>(option), curl_easy_strerror(status));
  };
  Transfer transfer{url.substr(url.rfind('/') + 1), out, max_bytes};
  char message[CURL_ERROR_SIZE] = "";
  set(CURLOPT_URL, url.c_str());
  set(CURLOPT_USERAGENT, "weft");
  set(CURLOPT_ERRORBUFFER, message);
  set(CURLOPT_FAILONERROR, 1L);
  set(CURLOPT_FOLLOWLOCATION, 1L);
  set(CURLOPT_MAXREDIRS, 5L);
  set(CURLOPT_NOSIGNAL, 1L);
  set(CURLOPT_CONNECTTIMEOUT, long{patience_seconds});
  set(CURLOPT_LOW_SPEED_TIME, long{patience_seconds});
  set(CURLOPT_LOW_SPEED_LIMIT, 1000L);
  set(CURLOPT_WRITEFUNCTION, on_data);
  set(CURLOPT_WRITEDATA, &transfer);
  set(CURLOPT_XFERINFOFUNCTION, on_progress);
  set(CURLOPT_XFERINFODATA, &transfer);
  set(CURLOPT_NOPROGRESS, isatty(STDERR_FILENO) != 0 ? 0L : 1L);

  const CURLcode status = curl_easy_perform(curl.get());
  if (transfer.shown_percent >= 0) fmt::print(stderr, "\r\x1B[K");
  if (transfer.error) std::rethrow_exception(transfer.error);
  if (transfer.too_large)
    return fmt::format("the file is larger than the expected {}", format_bytes(max_bytes));
  if (status != CURLE_OK) return message[0] != '\0' ? message : curl_easy_strerror(status);
  return {};
}

}  // namespace weft
