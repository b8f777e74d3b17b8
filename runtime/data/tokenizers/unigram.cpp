// SentencePiece's Unigram model (Kudo, 2018), as in T5. Each token has a log probability, and a
// word is cut into the tokens whose sum is greatest.
#include <algorithm>
#include <set>

#include "layouts/messages.h"
#include "runtime/data/tokenizers/decoder.h"
#include "runtime/data/tokenizers/normalizer.h"
#include "runtime/data/tokenizers/pre_tokenizer.h"
#include "runtime/data/tokenizers/sections.h"
#include "runtime/data/tokenizers/subwords.h"
#include "runtime/data/tokenizers/word_table.h"

namespace weft {
namespace {

size_t end_of_character(std::string_view text, size_t at) {
  for (++at; at < text.size() && (text[at] & 0xC0) == 0x80;) ++at;
  return at;
}

// The texts that tokens start with, and that are no tokens themselves.
std::set<std::string> mere_beginnings(const Vocabulary& vocabulary, const std::string& name) {
  constexpr size_t kMostBytes = 256;
  std::set<std::string> beginnings;
  for (const auto& [token, id] : vocabulary) {
    if (token.size() > kMostBytes)
      refuse("{}: token {} is longer than the limit of {} bytes", name, id, kMostBytes);
    for (size_t end = 0; (end = end_of_character(token, end)) < token.size();) {
      if (std::string start = token.substr(0, end); !vocabulary.contains(start))
        beginnings.insert(std::move(start));
    }
  }
  return beginnings;
}

class Unigram : public Subwords {
 public:
  Unigram(const Vocabulary& vocabulary, const nlohmann::json& file, const std::string& name)
      : normalizer_(section_of(file, "normalizer"), name),
        words_(section_of(file, "pre_tokenizer"), name),
        decoder_(section_of(file, "decoder"), /*byte_level=*/false, name),
        pieces_(0) {
    const nlohmann::json& model = file.at("model");
    if (words_.byte_level()) refuse_tokenizer(name, "pre_tokenizer", "ByteLevel before Unigram");
    if (field_or(model, "byte_fallback", false))
      refuse_tokenizer(name, "option", "byte_fallback with Unigram");
    for (const nlohmann::json& entry : model.at("vocab")) scores_.push_back(entry.at(1));
    unknown_ = checked_token_id(model.at("unk_id"), name);
    if (unknown_ >= std::ssize(scores_))
      refuse("{}: the unknown token {} is not in the vocabulary", name, unknown_);
    unknown_score_ = std::ranges::min(scores_) - 10;  // SentencePiece's penalty.

    const std::set<std::string> beginnings = mere_beginnings(vocabulary, name);
    pieces_ = WordTable(vocabulary.size() + beginnings.size());
    for (const auto& [token, id] : vocabulary) pieces_.add(token, id);
    for (const std::string& text : beginnings) pieces_.add(text, kMereBeginning);
  }

  std::string normalize(std::string_view text) const override {
    return normalizer_.normalize(text);
  }

  void encode(std::string_view text, bool at_start, std::vector<int32_t>& ids) const override {
    std::vector<Cut> best;
    words_.split(text, at_start, [&](std::string_view word) {
      find_best_cuts(word, best);
      const auto first = std::ssize(ids);
      for (size_t end = word.size(); end > 0; end = best[end].start) {
        // Unknown characters in a row are one token.
        if (best[end].id != unknown_ || std::ssize(ids) == first || ids.back() != unknown_)
          ids.push_back(best[end].id);
      }
      std::reverse(ids.begin() + first, ids.end());
    });
  }

  std::string decode(std::span<const VocabularyEntry* const> tokens) const override {
    return decoder_.decode(tokens);
  }

 private:
  static constexpr int32_t kMereBeginning = INT32_MAX;

  // The best way to cut a word up to some byte: its score, and its last token.
  struct Cut {
    double score = 0;
    size_t start = 0;
    int32_t id = -1;
  };

  // Viterbi's algorithm. Of equal scores, the cut with the longer last token stays.
  void find_best_cuts(std::string_view word, std::vector<Cut>& best) const {
    best.assign(word.size() + 1, {});
    for (size_t start = 0; start < word.size(); start = end_of_character(word, start)) {
      const auto offer = [&](size_t end, int32_t id, double score) {
        score += best[start].score;
        if (best[end].id < 0 || score > best[end].score) best[end] = {score, start, id};
      };
      const size_t next = end_of_character(word, start);
      for (size_t end = next; end <= word.size(); end = end_of_character(word, end)) {
        const int32_t id = pieces_.find(word.substr(start, end - start));
        if (id >= 0 && id != kMereBeginning) {
          offer(end, id, scores_[id]);
        } else if (end == next) {
          offer(end, unknown_, unknown_score_);
        }
        if (id < 0) break;
      }
    }
  }

  TextNormalizer normalizer_;
  PreTokenizer words_;
  TokenDecoder decoder_;
  WordTable pieces_;  // With their beginnings, so that a search knows when to stop.
  std::vector<double> scores_;
  int32_t unknown_ = 0;
  double unknown_score_ = 0;
};

}  // namespace

std::unique_ptr<Subwords> make_unigram(const Vocabulary& vocabulary, const nlohmann::json& file,
                                       const std::string& name) {
  return std::make_unique<Unigram>(vocabulary, file, name);
}

}  // namespace weft
