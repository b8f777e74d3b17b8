// Texts, or pairs of them, with a class each.
#include <algorithm>

#include "layouts/messages.h"
#include "runtime/data/class_names.h"
#include "runtime/data/field_places.h"
#include "runtime/data/optional_key.h"
#include "runtime/data/passed_over.h"
#include "runtime/data/records/record_labels.h"
#include "runtime/data/records/record_selection.h"

namespace weft {
namespace {

// Gives each label its class. A class keeps the number that the weights know it by.
class LabelNumbering {
 public:
  // `first` are the labels that decide: those of the training split, if it is read.
  LabelNumbering(const RecordLabels& first, const DataRequest& request, Names& notes)
      : names_(request.former.class_names) {
    const auto unknown = std::ranges::find_if(first.names, [&](const std::string& name) {
      return std::ranges::count(names_, name) == 0;
    });
    by_name_ = unknown == first.names.end() || !std::ranges::all_of(first.names, is_class_number);
    if (!by_name_ || unknown == first.names.end() || !request.needs_train) return;
    if (!names_.empty()) {
      notes.push_back(fmt::format(
          "The weights were not trained on a class '{}', so all classes are numbered anew.",
          shown(*unknown)));
    }
    names_ = number_classes(first.names, {}, "").names;
    is_new_ = true;
  }

  // Whether the classes are others than the weights were trained on.
  bool is_new() const { return is_new_; }
  bool by_name() const { return by_name_; }
  const Names& names() const { return names_; }

  // For each record. Unless it is 0, `limit` is the model's number of classes.
  std::vector<int32_t> classes_of(const RecordLabels& labels, int64_t limit) const {
    std::map<std::string_view, int32_t> numbers;
    for (const std::string& name : names_) numbers.emplace(name, numbers.size());
    std::vector<int32_t> of_names;
    for (size_t i = 0; i < labels.names.size(); ++i) {
      const std::string &name = labels.names[i], &place = labels.places[i];
      if (by_name_ ? !numbers.contains(name) : !is_class_number(name)) refuse_label(name, place);
      of_names.push_back(by_name_ ? numbers.at(name) : std::stoi(name));
      if (limit > 0 && of_names.back() >= limit) {
        refuse("{}: the label '{}' is class {}, but the model has {} classes, numbered 0 to {}",
               place, shown(name), of_names.back(), limit, limit - 1);
      }
    }
    std::vector<int32_t> classes = labels.of_records;
    for (int32_t& number : classes) number = of_names[number];
    return classes;
  }

 private:
  [[noreturn]] void refuse_label(const std::string& name, const std::string& place) const {
    if (by_name_ && !names_.empty()) {
      refuse("{}: the label is '{}', which the training data does not have. {}", place, shown(name),
             suggest(name, names_));
    }
    refuse("{}: the label is '{}', but the training data numbers its classes from 0", place,
           shown(name));
  }

  Names names_;
  bool by_name_ = false;
  bool is_new_ = false;
};

class LabelledData final : public Dataset {
 public:
  LabelledData(TokenizedSplits splits, RecordEncoder encoder, const DataRequest& request)
      : records_(select_records(splits, request)),
        info_(std::move(splits.info)),
        encoder_(std::move(encoder)),
        context_(request.sizes.count("context")) {
    info_.train_examples = records_.train.size();
    info_.test_examples = records_.test.size();
    if (request.holds_out) number_labels(request);
    measure_texts(request);
  }

  DataInfo info() const override { return info_; }

  void read(Split split, int64_t index, int64_t /*epoch*/, const Example& example) const override {
    const std::span<int32_t> tokens = example.integers("tokens");
    const Tokenizer::Row row = row_of(split, index, std::min(context_, std::ssize(tokens)));
    std::ranges::copy(row.ids, tokens.begin());
    if (example.has("segments"))
      std::ranges::copy(row.segments, example.integers("segments").begin());
    if (example.has("lengths"))
      example.integers("lengths")[0] = static_cast<int32_t>(row.ids.size());
    const std::vector<int32_t>& classes = classes_[split == Split::train ? 0 : 1];
    if (example.has("labels") && !classes.empty())
      example.integers("labels")[0] = classes[records_.of(split).number_of(index)];
  }

  Preview preview(Split split, int64_t index) const override {
    const TwoTexts texts = records_.of(split).texts_of(index);
    return {.text = encoder_.text_of(texts.first) +
                    (texts.second ? " | " + encoder_.text_of(*texts.second) : "")};
  }

 private:
  Tokenizer::Row row_of(Split split, int64_t index, int64_t limit) const {
    const TwoTexts texts = records_.of(split).texts_of(index);
    return encoder_.frame(texts.first, texts.second, limit);
  }

  void number_labels(const DataRequest& request) {
    const auto labels_of = [](const RecordSelection& records) {
      return records.stored ? RecordLabels::from_bytes(records.stored->appendix()) : RecordLabels();
    };
    const RecordLabels labels[] = {labels_of(records_.train), labels_of(records_.test)};
    const int first = records_.train.stored ? 0 : 1;
    const LabelNumbering numbering(labels[first], request, info_.notes);
    const bool has_key = request.sizes.values().contains("classes");
    const int64_t given = count_if_any(request.sizes, "classes");
    int64_t classes = std::max<int64_t>(given, 2);
    for (const int split : {0, 1}) {
      classes_[split] = numbering.classes_of(labels[split], given);
      if (!classes_[split].empty())
        classes = std::max<int64_t>(classes, std::ranges::max(classes_[split]) + 1);
    }
    // A trained head is kept if it has room for the data's classes.
    const auto former = request.former.sizes.find("classes");
    if (former != request.former.sizes.end() && !numbering.is_new())
      classes = std::max(classes, static_cast<int64_t>(former->second));
    if (given > 0) classes = given;
    if (numbering.by_name() || std::ssize(numbering.names()) == classes) {
      info_.class_names = numbering.names();
      while (std::ssize(info_.class_names) < classes)
        info_.class_names.push_back(std::to_string(info_.class_names.size()));
    }
    if (has_key) info_.sizes["classes"] = static_cast<double>(classes);
    if (classes_[first].empty()) return;
    for (std::string& note : describe_classes(classes_[first], info_.class_names))
      info_.notes.push_back(std::move(note));
  }

  void measure_texts(const DataRequest& request) {
    int64_t longest = 1, cut = 0;
    std::optional<int64_t> specials[2];  // Around one text, and around a pair.
    for (const RecordSelection* records : {&records_.train, &records_.test}) {
      for (int64_t i = 0; i < records->size(); ++i) {
        const RecordSpan& span = (*records)[i];
        std::optional<int64_t>& around = specials[span.has_second_text() ? 1 : 0];
        if (!around) around = count_specials(span.has_second_text(), request);
        const int64_t length = span.in_first_text() + span.in_second_text() + *around;
        longest = std::max(longest, length);
        cut += length > context_ ? 1 : 0;
      }
    }
    info_.longest = {{"tokens", longest}, {"segments", longest}};
    info_.notes.push_back(fmt::format("{} of {} records were cut to {} tokens.", format_count(cut),
                                      format_count(info_.train_examples + info_.test_examples),
                                      format_count(context_)));
  }

  // It also refuses a frame that the model has no room or no segment for.
  int64_t count_specials(bool is_pair, const DataRequest& request) const {
    const std::vector<int32_t> none;
    const Tokenizer::Row row =
        encoder_.frame(none, is_pair ? std::optional(none) : std::nullopt, context_);
    const auto segments = request.sizes.values().find("segments");
    if (segments != request.sizes.values().end() && !row.segments.empty() &&
        row.segments.back() >= segments->second) {
      refuse("{} holds pairs of texts, and the model has only one segment", request.path);
    }
    return std::ssize(row.ids);
  }

  SelectedRecords records_;
  DataInfo info_;
  RecordEncoder encoder_;
  int64_t context_;
  std::vector<int32_t> classes_[2];  // Of all stored records of each split. Empty for `predict`.
};

}  // namespace

std::unique_ptr<Dataset> make_labelled_data(TokenizedSplits splits, const RecordEncoder& encoder,
                                            const DataRequest& request) {
  return std::make_unique<LabelledData>(std::move(splits), encoder, request);
}

}  // namespace weft
