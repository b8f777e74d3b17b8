#include "runtime/cluster/news.h"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>
#include <sstream>
#include <utility>

#include "layouts/messages.h"
#include "layouts/status.h"
#include "runtime/cluster/launcher.h"
#include "runtime/cluster/resources.h"

namespace weft {
namespace {

constexpr const char* kLostVariable = "WEFT_LOST_ATTEMPTS";
constexpr char kNewsStart = '\x1e';
// Stands for a line break within a text.
constexpr char kNewsBreak = '\x1f';
// A pipe keeps a write of this size in one piece.
constexpr size_t kLongestNews = 4096;

// Made before any other thread starts, since those may change the environment. It has its own
// descriptor, because a rank that is ending shuts its standard error.
struct Outlet {
  std::string start;
  int descriptor = -1;

  Outlet() {
    const char* attempt = std::getenv(kAttemptVariable);
    if (attempt == nullptr) return;
    start = fmt::format("{}{} {} {}", kNewsStart, attempt, find_launcher().rank, host_name());
    descriptor = fcntl(STDERR_FILENO, F_DUPFD_CLOEXEC, 0);
  }
};

const Outlet& outlet() {
  static const Outlet kOutlet;
  return kOutlet;
}

}  // namespace

bool is_watched() { return outlet().descriptor >= 0; }

void tell_watcher(News::Kind kind, std::string_view text) {
  if (!is_watched()) return;
  std::string line = fmt::format("{} {}{}", outlet().start, static_cast<char>(kind), text);
  line.resize(std::min(line.size(), kLongestNews - 1));
  std::ranges::replace(line, '\n', kNewsBreak);
  line += '\n';
  // If nobody listens any more, there is nobody to complain to.
  [[maybe_unused]] const ssize_t written = write(outlet().descriptor, line.data(), line.size());
}

void tell_ending(int status, std::string_view cause) {
  tell_watcher(News::ending, fmt::format("{} {}", status, cause));
}

NewsReader::NewsReader(const std::string& attempt) : mark_(kNewsStart + attempt + " ") {}

std::string NewsReader::filter(std::string_view bytes) {
  std::string rest;
  for (const char c : bytes) {
    if (c == kNewsStart) rest += std::exchange(held_, "");
    (held_.empty() && c != kNewsStart ? rest : held_) += c;
    if (held_.size() <= mark_.size() ? !mark_.starts_with(held_) : held_.size() > kLongestNews)
      rest += std::exchange(held_, "");
    if (c != '\n' || held_.empty()) continue;

    std::istringstream line(std::exchange(held_, "").substr(mark_.size()));
    News news;
    char kind = 0;
    if (!(line >> news.rank >> news.host >> kind)) continue;
    news.kind = static_cast<News::Kind>(kind);
    std::getline(line, news.text);
    std::ranges::replace(news.text, kNewsBreak, '\n');
    const std::lock_guard lock(mutex_);
    news_.push_back(std::move(news));
  }
  return rest;
}

std::vector<News> NewsReader::take() {
  const std::lock_guard lock(mutex_);
  return std::exchange(news_, {});
}

void tell_ranks_of(const std::vector<LostAttempt>& attempts) {
  std::string text;
  for (LostAttempt attempt : attempts) {
    std::ranges::replace(attempt.cause, '\n', ' ');
    text += fmt::format("{} {}\n", attempt.id, attempt.cause);
  }
  setenv(kLostVariable, text.c_str(), /*overwrite=*/1);
}

std::vector<LostAttempt> lost_attempts() {
  const char* text = std::getenv(kLostVariable);
  std::istringstream lines(text != nullptr ? text : "");
  std::vector<LostAttempt> attempts;
  for (LostAttempt next; lines >> next.id && std::getline(lines.ignore(), next.cause);)
    attempts.push_back(next);
  return attempts;
}

}  // namespace weft
