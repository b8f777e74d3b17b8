#include "runtime/data/text/encode_texts.h"

#include <algorithm>
#include <deque>
#include <future>
#include <utility>

#include "layouts/messages.h"
#include "runtime/cluster/resources.h"
#include "runtime/data/tokenizers/unicode.h"
#include "runtime/files/text_stream.h"

namespace weft {
namespace {

constexpr size_t kTaskBytes = 1 << 20;
constexpr size_t kMaxPieceBytes = 64 << 20;

// Both kinds of tokenizer start a word at a lone space or line end between two other characters,
// so the text may be cut before it. Gives 0 if there is no such place.
size_t last_safe_cut(std::string_view text) {
  const auto solid = [&](size_t at) {
    // These bytes end ASCII, or characters other than the spaces of Unicode.
    const auto c = static_cast<uint8_t>(text[at]);
    const auto lead = [&](size_t back) {
      return at >= back ? static_cast<uint8_t>(text[at - back]) : 0;
    };
    return (c > ' ' && c < 0x7F) ||
           (c > 0x80 && c < 0xC0 && (lead(1) >= 0xC3 || lead(2) == 0xE0 || lead(2) >= 0xE3));
  };
  // A tokenizer that puts a space before a text leaves one that has it, so a space is best.
  for (const std::string_view blanks : {" ", "\r\n"}) {
    for (size_t at = text.size(); at-- > 1;) {
      if (blanks.find(text[at]) != std::string_view::npos && solid(at - 1)) return at;
    }
  }
  return 0;
}

// Gives each thread about kTaskBytes of text, from as many files as that takes.
class EncodingQueue {
 public:
  EncodingQueue(const Tokenizer& tokenizer, const std::function<void(const EncodedPiece&)>& take)
      : tokenizer_(tokenizer), take_(take), threads_(threads_for(0, {affinity()}, cpu_quota())) {}

  void add(EncodedPiece piece, std::string text) {
    waiting_bytes_ += text.size();
    waiting_.emplace_back(std::move(piece), std::move(text));
    if (waiting_bytes_ >= kTaskBytes / 2) launch();
  }

  void finish() {
    launch();
    while (!running_.empty()) take_oldest();
  }

 private:
  using Task = std::vector<std::pair<EncodedPiece, std::string>>;

  void launch() {
    waiting_bytes_ = 0;
    running_.push_back(
        std::async(std::launch::async, [this, task = std::exchange(waiting_, {})]() mutable {
          const int width = token_width(tokenizer_);
          for (auto& [piece, text] : task) {
            for (const int32_t id : tokenizer_.encode(text))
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
    std::string text;
    int64_t lines = 1;
    int64_t position = 0;
    for (bool more = true; more;) {
      for (const size_t kept = text.size(); more && text.size() < kept + kTaskBytes;)
        more = stream.read(text);
      std::string piece = text.substr(0, more ? last_safe_cut(text) : text.size());
      text.erase(0, piece.size());
      const auto valid = static_cast<int64_t>(valid_utf8_prefix(piece));
      lines += std::count(piece.begin(), piece.begin() + valid, '\n');
      if (valid < std::ssize(piece)) {
        refuse("{}, line {}: the text is not valid UTF-8. Save it as UTF-8", files[file].string(),
               lines);
      }
      if (text.size() > kMaxPieceBytes) {
        refuse("{}, line {}: more than {} of text has no space or line end", files[file].string(),
               lines, format_bytes(kMaxPieceBytes));
      }
      const int64_t before = std::exchange(position, stream.position());
      queue.add({file, position - before}, std::move(piece));
    }
  }
  queue.finish();
}

}  // namespace weft
