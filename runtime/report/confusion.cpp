#include "runtime/report/confusion.h"

#include <algorithm>
#include <cmath>
#include <set>

#include "layouts/messages.h"
#include "runtime/report/html.h"

namespace weft {
namespace {

constexpr size_t kShownMistakes = 24;
constexpr size_t kMaxMatrixClasses = 64;
constexpr size_t kListedConfusions = 30;

// A data set that cannot show an example must not cost the run its report.
Preview preview_of(const Dataset& dataset, int64_t example) {
  try {
    return dataset.preview(Split::test, example);
  } catch (const std::exception& error) {
    return {.text = fmt::format("no preview: {}", error.what())};
  }
}

}  // namespace

Confusion::Confusion(const Dataset& dataset, std::span<const int32_t> labels,
                     std::span<const int32_t> predicted, std::span<const int64_t> skipped)
    : class_names_(dataset.info().class_names),
      examples_(std::ssize(labels) - std::ssize(skipped)) {
  std::vector<int64_t> wrong;
  for (int64_t i = 0; i < std::ssize(labels); ++i) {
    if (std::ranges::binary_search(skipped, i)) continue;
    ++counts_[{labels[i], predicted[i]}];
    if (labels[i] != predicted[i]) wrong.push_back(i);
  }
  mistakes_ = std::ssize(wrong);

  // They are spread over the split, which may be sorted by class.
  const size_t count = std::min(wrong.size(), kShownMistakes);
  for (size_t i = 0; i < count; ++i) {
    const int64_t example = wrong[i * wrong.size() / count];
    shown_.push_back({example, labels[example], predicted[example], preview_of(dataset, example)});
  }
}

std::string Confusion::name_of(int32_t label) const {
  return label >= 0 && label < std::ssize(class_names_) ? escape_html(class_names_[label])
                                                        : std::to_string(label);
}

std::string Confusion::matrix() const {
  std::set<int32_t> classes;
  std::map<int32_t, int64_t> totals;
  for (const auto& [pair, count] : counts_) {
    classes.insert({pair.first, pair.second});
    totals[pair.first] += count;
  }
  if (classes.size() > kMaxMatrixClasses) return commonest();

  std::string html =
      R"(<p class="note">A row is the true class, and a column is the predicted one.</p><div class="wide"><table class="matrix"><tr><td></td>)";
  for (const int32_t predicted : classes) html += fmt::format("<th>{}</th>", name_of(predicted));
  html += "<th>correct</th></tr>\n";
  for (const int32_t label : classes) {
    html += fmt::format("<tr><th>{}</th>", name_of(label));
    double correct = 0;
    for (const int32_t predicted : classes) {
      const auto found = counts_.find({label, predicted});
      if (found == counts_.end()) {
        html += R"(<td class="note">0</td>)";
        continue;
      }
      const double share = static_cast<double>(found->second) / static_cast<double>(totals[label]);
      if (predicted == label) correct = share;
      // The root keeps rare mistakes visible.
      html += fmt::format(R"html(<td style="background:rgba({},{:.2f})">{}</td>)html",
                          predicted == label ? "47,111,208" : "224,96,32",
                          0.08 + 0.5 * std::sqrt(share), found->second);
    }
    html += totals[label] > 0 ? fmt::format("<td>{:.1f}%</td></tr>\n", 100 * correct)
                              : "<td></td></tr>\n";
  }
  return html + "</table></div>\n";
}

std::string Confusion::commonest() const {
  std::vector<std::pair<std::pair<int32_t, int32_t>, int64_t>> pairs(counts_.begin(),
                                                                     counts_.end());
  std::erase_if(pairs, [](const auto& entry) { return entry.first.first == entry.first.second; });
  std::stable_sort(pairs.begin(), pairs.end(),
                   [](const auto& a, const auto& b) { return a.second > b.second; });
  pairs.resize(std::min(pairs.size(), kListedConfusions));
  std::string html =
      R"(<p class="note">There are too many classes for a matrix. These are confused most often.</p>)"
      "<table><tr><th>true class</th><th>predicted</th><th>examples</th></tr>\n";
  for (const auto& [pair, count] : pairs) {
    html += fmt::format("<tr><td>{}</td><td>{}</td><td>{}</td></tr>\n", name_of(pair.first),
                        name_of(pair.second), count);
  }
  return html + "</table>\n";
}

std::string Confusion::html() const {
  std::string html = "<h2>Confusion matrix</h2>\n" + matrix() + "<h2>Mistakes</h2>\n";
  html += fmt::format(
      R"(<p class="note">{} of {} test examples are classified wrongly.</p><div class="mistakes">)",
      format_count(mistakes_), format_count(examples_));
  for (const Mistake& mistake : shown_) {
    const Preview& preview = mistake.preview;
    const std::string title = fmt::format("test example {}", mistake.example + 1);
    const std::string shown =
        preview.png.empty()
            ? escape_html(preview.text.empty() ? title : preview.text)
            : fmt::format(R"(<img src="{0}" alt="{1}" title="{1}">{2})", png_address(preview.png),
                          title, escape_html(preview.text));
    html +=
        fmt::format("<figure>{}<figcaption>is {}<br>taken for <b>{}</b></figcaption></figure>\n",
                    shown, name_of(mistake.label), name_of(mistake.predicted));
  }
  return html + "</div>\n";
}

}  // namespace weft
