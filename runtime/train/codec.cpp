#include "runtime/train/codec.h"

#include <algorithm>
#include <nlohmann/json.hpp>
#include <utility>

#include "layouts/messages.h"
#include "runtime/data/records/record_data.h"
#include "runtime/data/tokenizers/tokenizer.h"
#include "runtime/data/tokenizers/tokenizer_files.h"
#include "runtime/data/tokenizers/unicode.h"
#include "runtime/job/data.h"
#include "runtime/job/provenance.h"
#include "runtime/job/special_tokens.h"

namespace weft {
namespace {

std::string with_spaces_cleaned_up(std::string text) {
  for (const std::string spaced :
       {" .", " ?", " !", " ,", " ' ", " n't", " 'm", " 's", " 've", " 're"})
    text = with_replaced(text, spaced, with_replaced(spaced, " ", ""));
  return text;
}

}  // namespace

Codec::Codec(const Job& job)
    : job_(job),
      tokenizer_(tokenizer_for(job.settings().tokenizer, job.sizes().count("vocab"))),
      ends_(end_tokens(job)) {
  if (!tokenizer_ && job.sizes().count("vocab") != kByteVocabulary)
    refuse("{} has no tokenizer.json; name one with --tokenizer", job.settings().init);
  frames_ = job.sizes().values().contains("rope_theta") ||
            find_provenance(job.settings()).saved.contains(kSavedPacking);
}

std::vector<int32_t> Codec::encode(const std::string& prompt) {
  std::vector<int32_t> tokens;
  if (tokenizer_) {
    tokens = frames_ ? tokenizer_->encode_framed(prompt) : tokenizer_->encode(prompt);
  } else {
    for (const unsigned char byte : prompt) tokens.push_back(byte);
  }
  if (tokens.empty()) {
    const nlohmann::json start = special_token_fields(job_)["bos_token_id"];
    tokens.push_back(start.is_number() ? start.get<int32_t>() : ends_.empty() ? '\n' : ends_[0]);
  }
  return start_with(std::move(tokens));
}

std::vector<int32_t> Codec::encode(const std::vector<Message>& chat) {
  if (!tokenizer_) refuse("--chat needs a tokenizer, and {} reads bytes", job_.settings().init);
  const ChatFormat format = ChatFormat::load(job_.settings().tokenizer, *tokenizer_);
  ends_.push_back(format.end_of_turn());
  return start_with(format.encode(chat, /*add_generation_prompt=*/true).ids);
}

std::vector<int32_t> Codec::encode_source(const std::string& prompt) {
  skips_specials_ = true;
  if (tokenizer_) {
    const auto folder = tokenizer_file(job_.settings().tokenizer).parent_path();
    cleans_up_spaces_ =
        json_if_there(folder / "tokenizer_config.json")["clean_up_tokenization_spaces"] == true;
  }
  const RecordEncoder encoder = encoder_for(job_, RecordKind::pair);
  return encoder.frame(TwoTexts::of(encoder.encode({prompt})).first, std::nullopt, INT64_MAX).ids;
}

std::vector<int32_t> Codec::start_with(std::vector<int32_t> tokens) {
  const int64_t vocab = job_.sizes().count("vocab");
  for (size_t i = 0; i < tokens.size(); ++i) {
    if (tokens[i] >= vocab)
      refuse("token {} of the prompt is {}, outside the vocabulary of {}", i, tokens[i], vocab);
  }
  last_shown_ = tokens;
  return tokens;
}

std::string Codec::waiting_text() const {
  std::vector<int32_t> both = last_shown_;
  both.insert(both.end(), waiting_.begin(), waiting_.end());
  const std::string shown = tokenizer_->decode(last_shown_), text = tokenizer_->decode(both);
  return text.starts_with(shown) ? text.substr(shown.size()) : tokenizer_->decode(waiting_);
}

std::string Codec::decode(int32_t token) {
  constexpr size_t kMostWaiting = 64;
  if (!tokenizer_) return {static_cast<char>(token)};
  if (skips_specials_ && tokenizer_->is_special(token)) return "";
  waiting_.push_back(token);
  if (cleans_up_spaces_) return "";
  std::string text = waiting_text();
  // After a token without text, the next would count as the first and lose its space.
  if ((text.empty() || text.ends_with("\uFFFD")) && waiting_.size() < kMostWaiting) return "";
  last_shown_ = std::exchange(waiting_, {});
  return text;
}

std::string Codec::finish() {
  if (waiting_.empty()) return "";
  return cleans_up_spaces_ ? with_spaces_cleaned_up(waiting_text()) : waiting_text();
}

bool Codec::ends_text(int32_t token) const { return std::ranges::count(ends_, token) > 0; }

}  // namespace weft
