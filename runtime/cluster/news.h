// What passes between ranks and the weft that has started them with --restarts or --hosts.
//
// A rank's news are marked lines on its standard error. mpirun carries those from any host, and the
// watching weft takes them out again. Each attempt has its own mark, in kAttemptVariable.
#pragma once

#include <cstdint>
#include <mutex>
#include <string>
#include <string_view>
#include <vector>

namespace weft {

struct News {
  enum Kind : char {
    beat = 'b',    // The rank lives. The text has its timeout in seconds, and a count of batches.
    began = 'o',   // The job holds its run's folder, which is the text.
    saved = 's',   // The step of a checkpoint that is complete.
    ending = 'e',  // The job's exit status, a space, and the cause.
    gpus = 'g',    // How many the host has, in answer to kProbeVariable.
  };
  Kind kind = beat;
  int64_t rank = 0;
  std::string host;
  std::string text;
};

// The process is only to say that it runs on its host.
constexpr const char* kProbeVariable = "WEFT_PROBE";
// The ranks may be on other hosts, each under a daemon of mpirun.
constexpr const char* kOnHostsVariable = "WEFT_ON_HOSTS";

bool is_watched();
// These do nothing unless is_watched().
void tell_watcher(News::Kind kind, std::string_view text);
void tell_ending(int status, std::string_view cause);

// Separates the news of one attempt from the rest of a stream that arrives in pieces.
class NewsReader {
 public:
  explicit NewsReader(const std::string& attempt);

  // Gives what is not news. The start of a line that may be news is held back.
  std::string filter(std::string_view bytes);
  // Those since the last call. Safe beside filter() on another thread.
  std::vector<News> take();

 private:
  std::string mark_;
  std::string held_;
  std::mutex mutex_;
  std::vector<News> news_;
};

// The other way, ranks are told why the attempts before theirs ended.
struct LostAttempt {
  std::string id;
  std::string cause;
};
void tell_ranks_of(const std::vector<LostAttempt>& attempts);
std::vector<LostAttempt> lost_attempts();

}  // namespace weft
