#include "runtime/files/download.h"

#include "layouts/messages.h"
#include "runtime/files/http.h"
#include "runtime/files/progress_bar.h"

namespace weft {

std::string download(const std::string& url, AtomicFile& out, int64_t max_bytes,
                     int patience_seconds) {
  ProgressBar progress(url.substr(url.rfind('/') + 1), "bytes");
  bool too_large = false;
  const auto take = [&](const HttpReply& reply, std::string_view bytes) {
    too_large = out.size() + std::ssize(bytes) > max_bytes;
    if (too_large) return false;
    out.append(bytes);
    if (const int64_t total = reply.number("content-length"); total > 0)
      progress.show(static_cast<double>(out.size()) / static_cast<double>(total), out.size());
    return true;
  };
  const HttpReply reply =
      send_request({.url = url, .patience_seconds = patience_seconds, .take = take});
  if (!too_large) return reply.fault;
  return fmt::format("the file is larger than the expected {}", format_bytes(max_bytes));
}

}  // namespace weft
