#include "runtime/data/text/encode_texts.h"

#include <algorithm>
#include <deque>
#include <future>
#include <utility>

#include "layouts/messages.h"
#include "runtime/cluster/resources.h"
#include "runtime/data/tokenizers/cuts.h"
#include "runtime/data/tokenizers/unicode.h"
#include "runtime/files/text_stream.h"

namespace weft {
namespace {

constexpr size_t kTaskBytes = 1 << 20;
constexpr size_t kMaxPieceBytes = 64 << 20;

// Gives each thread about kTaskBytes of text, from as many files as that takes.
class EncodingQueue {
 public:
  EncodingQueue(const Tokenizer& tokenizer, const std::function<void(const EncodedPiece&)>& take)
      : tokenizer_(tokenizer), take_(take), threads_(threads_for(0, {affinity()}, cpu_quota())) {}

  void add(EncodedPiece piece, TextPart text) {
    waiting_bytes_ += text.text.size();
    waiting_.emplace_back(std::move(piece), std::move(text));
    if (waiting_bytes_ >= kTaskBytes / 2) launch();
  }

  void finish() {
    launch();
    while (!running_.empty()) take_oldest();
  }

 private:
  using Task = std::vector<std::pair<EncodedPiece, TextPart>>;

  void launch() {
    waiting_bytes_ = 0;
    running_.push_back(
        std::async(std::launch::async, [this, task = std::exchange(waiting_, {})]() mutable {
          const int width = token_width(tokenizer_);
          for (auto& [piece, text] : task) {
            for (const int32_t id : encode_part(tokenizer_, text))
              piece.tokens.append(reinterpret_cast<const char*>(&id), width);
          }
          return std::move(task);
        }));
    // One more than the cores, so that they stay busy while this thread reads and writes.
    if (std::ssize(running_) > threads_ + 1) take_oldest();
  }

  void take_oldest() {
    for (const auto& done : running_.front().get()) take_(done.first);
    running_.pop_front();
  }

  const Tokenizer& tokenizer_;
  const std::function<void(const EncodedPiece&)>& take_;
  int threads_;
  Task waiting_;
  size_t waiting_bytes_ = 0;
  std::deque<std::future<Task>> running_;
};

}  // namespace

void encode_texts(const std::vector<std::filesystem::path>& files, const Tokenizer& tokenizer,
                  const std::function<void(const EncodedPiece&)>& take,
                  bool keeps_byte_order_marks) {
  EncodingQueue queue(tokenizer, take);
  for (size_t file = 0; file < files.size(); ++file) {
    TextStream stream(files[file], keeps_byte_order_marks);
    TextPart rest;
    int64_t lines = 1;
    int64_t position = 0;
    for (bool more = true; more;) {
      for (const size_t kept = rest.text.size(); more && rest.text.size() < kept + kTaskBytes;)
        more = stream.read(rest.text);
      TextPart part = more ? cut_off_part(tokenizer, rest) : std::exchange(rest, {});
      const std::string_view fresh = std::string_view(part.text).substr(part.lead_bytes);
      const auto valid = static_cast<int64_t>(valid_utf8_prefix(fresh));
      lines += std::count(fresh.begin(), fresh.begin() + valid, '\n');
      if (valid < std::ssize(fresh)) {
        refuse("{}, line {}: the text is not valid UTF-8. Save it as UTF-8", files[file].string(),
               lines);
      }
      if (rest.text.size() > kMaxPieceBytes) {
        refuse("{}, line {}: more than {} of text has no space or line end", files[file].string(),
               lines, format_bytes(kMaxPieceBytes));
      }
      const int64_t before = std::exchange(position, stream.position());
      queue.add({file, position - before}, std::move(part));
    }
  }
  queue.finish();
}

}  // namespace weft
