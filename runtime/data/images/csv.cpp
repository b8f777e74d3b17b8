// CSV files with a label and the pixels of one image a row, as people and spreadsheets save them.
#include <map>

#include "layouts/messages.h"
#include "runtime/data/images/csv_columns.h"
#include "runtime/data/images/readers.h"
#include "runtime/files/csv_rows.h"

namespace weft {
namespace {

class CsvTable : public MemoryTable {
 public:
  CsvTable(const std::filesystem::path& path, const CsvColumns& columns, const TableHints& hints)
      : name_(path.string()), columns_(columns) {
    // A pixel takes two bytes of text or more. Pages that are reserved but never written cost
    // nothing.
    bytes_.reserve(std::min<int64_t>(InputFile(path).size() / 2, 1 << 30));
    LineReader reader(path);
    std::vector<std::string_view> cells;
    while (const std::optional<std::string_view> line = reader.next()) {
      if (reader.number() < columns.first_line || line->starts_with("# ")) continue;
      split_cells(*line, columns.separator, cells);
      // A full row that starts with #N/A is no comment.
      if ((line->starts_with('#') || line->starts_with("```")) && cells.size() < columns.count)
        continue;
      // A header comes again where files were joined.
      if (cells.empty() ||
          std::equal(cells.begin(), cells.end(), columns.header.begin(), columns.header.end()))
        continue;
      lines_.push_back(reader.number());
      add_row(cells);
    }
    if (labels.empty()) refuse("{} has no rows of numbers", name_);
    if (!names_.empty()) number_names(hints);
    finish(name_, {columns.shape, channels_come_first()});
  }

  std::string where(int64_t index) const override {
    return fmt::format("{}, line {}", name_, lines_[index]);
  }

 private:
  void add_row(const std::vector<std::string_view>& cells) {
    const auto here = [&] { return CsvTable::where(std::ssize(lines_) - 1); };
    const auto refuse_width = [&] {
      refuse("{}: the row has {} columns, but the others have {}", here(), cells.size(),
             columns_.count);
    };
    if (cells.size() > columns_.count || columns_.label >= std::ssize(cells)) refuse_width();
    for (const size_t column : columns_.pixels) {
      if (column >= cells.size()) refuse_width();
      const std::optional<double> value = parse_number(cells[column]);
      if (!value)
        refuse("{}, column {}: the pixel is '{}', which is not a number", here(), column + 1,
               printable(cells[column]));
      add_pixel(static_cast<float>(*value));
    }

    // The first row decides whether classes are numbers or names.
    const std::string_view label = cells[columns_.label];
    const std::optional<double> number = parse_number(label);
    if (!label.empty() && (labels.empty() ? !number : !names_.empty()) &&
        names_.size() < kMaxClasses) {
      labels.push_back(names_.emplace(label, names_.size()).first->second);
    } else {
      if (!number || to_label(*number) < 0) refuse_label(here(), std::string(label));
      labels.push_back(to_label(*number));
    }
    check_size();
  }

  void add_pixel(float value) {
    if (floats_.empty() && value >= 0 && value <= 255 &&
        value == static_cast<float>(static_cast<int>(value))) {
      bytes_.push_back(static_cast<uint8_t>(value));
      return;
    }
    if (floats_.empty()) {
      floats_.assign(bytes_.begin(), bytes_.end());
      bytes_ = std::vector<uint8_t>();
    }
    floats_.push_back(value);
  }

  void check_size() {
    const int64_t bytes = std::ssize(bytes_) + 4 * std::ssize(floats_) + 12 * size();
    if (bytes < checked_bytes_ + (1 << 24)) return;
    checked_bytes_ = bytes;
    check_fits_in_memory(name_, bytes);
  }

  void number_names(const TableHints& hints) {
    class_names.resize(names_.size());
    for (const auto& [name, index] : names_) class_names[index] = name;
    // Where all the other labels are numbers, the first one is a mistake.
    const auto is_number = [](const std::string& name) { return parse_number(name).has_value(); };
    if (names_.size() > 1 && std::all_of(class_names.begin() + 1, class_names.end(), is_number))
      refuse_label(CsvTable::where(0), class_names[0]);
    const std::string last = lower_case(class_names[labels.back()]);
    if ((last == "total" || last == "sum") && std::ranges::count(labels, labels.back()) == 1)
      refuse("{} is a row of totals, and no image. Remove it", CsvTable::where(size() - 1));
    renumber(hints.class_names, name_);
  }

  // A row of colour pixels is three planes, as in CIFAR, or triples. A pixel is like the one
  // below it, which is `cols` values further in planes and three times as far in triples.
  bool channels_come_first() const {
    if (columns_.shape.channels != 3) return false;
    const auto at = [&](size_t i) {
      return floats_.empty() ? static_cast<float>(bytes_[i]) : floats_[i];
    };
    const size_t values = std::min<size_t>(std::max(bytes_.size(), floats_.size()), 1 << 20);
    const size_t row = columns_.shape.cols;
    double in_planes = 0;
    double in_triples = 0;
    for (size_t i = 0; i + 3 * row < values; ++i) {
      in_planes += std::abs(at(i) - at(i + row));
      in_triples += std::abs(at(i) - at(i + 3 * row));
    }
    return in_planes < 0.8 * in_triples;
  }

  std::string name_;
  CsvColumns columns_;
  std::vector<int64_t> lines_;
  std::map<std::string, int32_t> names_;  // Numbered as they come.
  int64_t checked_bytes_ = 0;
};

}  // namespace

std::unique_ptr<ImageTable> read_csv(const std::filesystem::path& path, const TableHints& hints) {
  const CsvColumns columns = find_csv_columns(path, hints.shape);
  if (columns.label < 0) return nullptr;
  return std::make_unique<CsvTable>(path, columns, hints);
}

}  // namespace weft
