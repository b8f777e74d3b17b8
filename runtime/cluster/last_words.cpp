#include "runtime/cluster/last_words.h"

#include <unistd.h>

#include <csignal>
#include <cstdio>
#include <fstream>
#include <future>

#include "layouts/messages.h"
#include "layouts/status.h"
#include "runtime/cluster/news.h"

namespace weft {
namespace {

std::mutex last_words_mutex;
std::filesystem::path last_words_file;
// A later parent would be whoever has adopted this process.
const pid_t kFirstParent = getppid();

}  // namespace

void print_error(std::string_view message) {
  std::fflush(stdout);
  std::fputs(fmt::format("weft: error: {}\n", message).c_str(), stderr);
}

void keep_last_words_in(const std::filesystem::path& file) {
  const std::lock_guard lock(last_words_mutex);
  last_words_file = file;
}

void leave_last_words(std::string_view message) {
  const std::lock_guard lock(last_words_mutex);
  if (last_words_file.empty()) return;
  std::packaged_task<void()> write(
      [file = last_words_file, text = std::string(message)] { std::ofstream(file) << text; });
  const std::future<void> written = write.get_future();
  std::thread(std::move(write)).detach();
  written.wait_for(std::chrono::milliseconds(200));
}

void announce_ending(int status, std::string_view message) {
  print_error(message);
  leave_last_words(message);
  tell_ending(status, message);
}

void dismiss_daemon(int status) {
  if (status == kRetryStatus && std::getenv(kOnHostsVariable) != nullptr &&
      getppid() == kFirstParent) {
    kill(kFirstParent, SIGTERM);
  }
}

}  // namespace weft
