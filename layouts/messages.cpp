#include "layouts/messages.h"

#include <algorithm>
#include <array>
#include <cctype>
#include <numeric>

namespace weft {
namespace {

// Levenshtein's distance, blind to case.
size_t edit_distance(std::string_view a, std::string_view b) {
  std::vector<size_t> row(b.size() + 1);
  std::iota(row.begin(), row.end(), 0);
  for (const unsigned char letter : a) {
    size_t diagonal = row[0]++;
    for (size_t j = 0; j < b.size(); ++j) {
      const bool differs = std::tolower(letter) != std::tolower(static_cast<unsigned char>(b[j]));
      const size_t best = std::min({diagonal + (differs ? 1 : 0), row[j] + 1, row[j + 1] + 1});
      diagonal = row[j + 1];
      row[j + 1] = best;
    }
  }
  return row.back();
}

// Less is nearer. A word that is cut short or runs on is a likelier slip than three wrong letters.
std::pair<size_t, size_t> remoteness(std::string_view word, std::string_view known) {
  constexpr std::array<std::pair<std::string_view, std::string_view>, 5> kSynonyms = {
      {{"gpu", "cuda"},
       {"fp16", "bf16"},
       {"half", "bf16"},
       {"--learning-rate", "--lr"},
       {"learning_rate", "lr"}}};
  if (std::ranges::count(kSynonyms, std::pair(word, known)) > 0) return {0, 0};
  const size_t distance = edit_distance(word, known);
  const bool begins_alike = std::min(word.size(), known.size()) >= 4 &&
                            (word.starts_with(known) || known.starts_with(word));
  return {begins_alike ? std::min<size_t>(distance, 2) : distance, distance};
}

}  // namespace

std::string join(const std::vector<std::string>& words, std::string_view separator) {
  std::string text;
  for (size_t i = 0; i < words.size(); ++i) text.append(i == 0 ? "" : separator).append(words[i]);
  return text;
}

std::string suggest(std::string_view word, const std::vector<std::string>& known) {
  if (known.empty()) return "There are none to choose from.";
  word = word.substr(0, 100);
  const std::string& nearest = *std::min_element(known.begin(), known.end(),
                                                 [&](const std::string& a, const std::string& b) {
                                                   return remoteness(word, a) < remoteness(word, b);
                                                 });
  constexpr size_t kMostListed = 20;
  std::string question = fmt::format("Did you mean '{}'?", nearest);
  if (known.size() == 1 || known.size() > kMostListed) return question;
  return fmt::format("{} Choose from: {}.", question, join(known));
}

std::string format_bytes(int64_t bytes) {
  if (bytes < 1000) return fmt::format("{} B", bytes);
  constexpr std::array kUnits = {"kB", "MB", "GB", "TB", "PB", "EB"};
  double value = static_cast<double>(bytes) / 1000;
  size_t unit = 0;
  for (; value >= 1000; value /= 1000) ++unit;
  return fmt::format("{:.1f} {}", value, kUnits[unit]);
}

std::string format_count(int64_t count) {
  std::string digits = std::to_string(count);
  const int first = count < 0 ? 1 : 0;
  for (int at = static_cast<int>(digits.size()) - 3; at > first; at -= 3) digits.insert(at, ",");
  return digits;
}

}  // namespace weft
