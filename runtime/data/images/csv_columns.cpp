#include "runtime/data/images/csv_columns.h"

#include <algorithm>
#include <map>
#include <numeric>
#include <set>

#include "layouts/messages.h"
#include "runtime/data/images/image_table.h"
#include "runtime/data/split_names.h"
#include "runtime/files/csv_rows.h"

namespace weft {
namespace {

constexpr size_t kSampleLines = 200;
constexpr size_t kSampleBytes = 4 << 20;

struct Row {
  int64_t line;
  std::vector<std::string_view> cells;
};

bool is_one_of(std::string_view name, std::initializer_list<std::string_view> names) {
  return std::find(names.begin(), names.end(), join(words_of(name), "")) != names.end();
}

bool names_label(std::string_view name) {
  return is_one_of(name, {"label", "labels", "class", "classes", "classid", "classlabel", "target",
                          "targets", "y", "digit", "category"});
}

bool names_row_number(std::string_view name) {
  return is_one_of(name, {"", "id", "imageid", "index", "idx", "unnamed0", "row", "no", "file",
                          "filename", "path", "name"});
}

bool mostly_numbers(const Row& row) {
  const size_t numbers = std::count_if(row.cells.begin(), row.cells.end(),
                                       [](auto cell) { return parse_number(cell).has_value(); });
  return numbers * 2 >= row.cells.size();
}

// pandas names columns 0, 1, 2 and so on, perhaps beside a label or an index.
bool is_header(const Row& row) {
  if (!mostly_numbers(row) || std::any_of(row.cells.begin(), row.cells.end(), names_label))
    return true;
  const size_t first = row.cells[0].empty() ? 1 : 0;
  for (size_t i = first; i < row.cells.size(); ++i) {
    if (row.cells[i] != std::to_string(i - first)) return false;
  }
  return row.cells.size() > 4;
}

// How much a column looks like labels.
enum Likeness : uint8_t {
  kNotLabels,
  kBackground,
  kMostlyOneValue,
  kManyShades,
  kFewSmallNumbers,
  kNames
};

// What some rows say about one column.
struct Column {
  Column(const std::vector<Row>& rows, size_t column) {
    for (const Row& row : rows) add(column < row.cells.size() ? row.cells[column] : "");
  }

  void add(std::string_view cell) {
    const std::optional<double> number = parse_number(cell);
    empty = empty && cell.empty();
    text = text && !number;
    if (cells == 0 && number) first = *number;
    counts_rows = counts_rows && number == first + static_cast<double>(cells);
    ++cells;
    if (number) ++values[to_label(*number)];
  }

  // Labels are a few small whole numbers that vary. A corner pixel is nearly always the background,
  // or else has many shades.
  Likeness likeness() const {
    if (text) return kNames;
    if (values.contains(-1)) return kNotLabels;
    const int64_t largest = values.rbegin()->first;
    if (values.size() == 1 && (largest == 0 || largest == 255)) return kBackground;
    for (const auto& value : values) {
      if (value.second * 5 > cells * 4) return kMostlyOneValue;
    }
    return largest < std::min<int64_t>(3 * std::ssize(values) + 10, 128) ? kFewSmallNumbers
                                                                         : kManyShades;
  }

  bool empty = true;
  bool text = true;
  bool counts_rows = true;
  double first = 0;
  int64_t cells = 0;
  std::map<int32_t, int64_t>
      values;  // How often each is seen. -1 stands for what cannot be a label.
};

// Between columns `a` and `b`, in a file whose header does not say.
size_t guess_label(const std::string& name, char separator, const std::vector<Row>& rows, size_t a,
                   size_t b) {
  Column first(rows, a);
  Column last(rows, b);
  // The file may be sorted by class, so that its first rows all have one label.
  if (std::max(first.likeness(), last.likeness()) < kFewSmallNumbers) {
    LineReader reader(name);
    std::vector<std::string_view> cells;
    while (const std::optional<std::string_view> line = reader.next()) {
      split_cells(*line, separator, cells);
      if (reader.number() > rows.back().line && b < cells.size())
        first.add(cells[a]), last.add(cells[b]);
    }
  }
  if (first.likeness() == last.likeness() && first.likeness() != kBackground) {
    refuse(
        "{}: cannot tell whether the label is the first column or the last. Add a header row that "
        "names one column 'label'",
        name);
  }
  return first.likeness() >= last.likeness() ? a : b;
}

void choose_columns(const std::vector<Row>& rows, const ImageShape& hint, const std::string& name,
                    CsvColumns& result) {
  std::vector<size_t> columns(result.count);
  std::iota(columns.begin(), columns.end(), 0);
  const auto title = [&](size_t column) {
    return column < result.header.size() ? result.header[column] : std::string();
  };
  const auto is_image = [&](size_t values) {
    return values > 0 && shape_of_row(static_cast<int64_t>(values), hint).rows > 0;
  };

  for (const size_t column : columns) {
    if (!names_label(title(column))) continue;
    if (result.label >= 0)
      refuse("{}: both '{}' and '{}' could be the label. Remove or rename one", name,
             title(result.label), title(column));
    result.label = static_cast<int64_t>(column);
  }
  const bool named = result.label >= 0;
  std::erase_if(columns, [&](size_t column) {
    if (named && column == result.label) return true;
    if (!title(column).empty() && names_row_number(title(column)) && (title(column)[0] & 0x80) == 0)
      return true;
    const bool at_edge = column < 3 || column + 3 >= result.count;
    if (!at_edge) return false;
    const Column sample(rows, column);
    if (sample.empty) return title(column).empty() || !is_image(result.count - 1);
    return (named && sample.text) ||
           (column == 0 && !result.header.empty() && title(column).empty());
  });
  const size_t extra = named ? 0 : 1;
  if (columns.size() > 2 && !is_image(columns.size() - extra) &&
      is_image(columns.size() - extra - 1) && rows.size() > 2 &&
      Column(rows, columns[0]).counts_rows) {
    columns.erase(columns.begin());
  }
  if (!named && columns.size() > 1 && is_image(columns.size() - 1) &&
      !(is_image(columns.size()) && values_in(hint) == std::ssize(columns))) {
    result.label = static_cast<int64_t>(
        guess_label(name, result.separator, rows, columns.front(), columns.back()));
    std::erase(columns, result.label);
  }
  if (!is_image(columns.size()) || (columns.size() < 4 && hint.rows == 0)) {
    refuse("{}, line {}: {} columns are not a label and the pixels of {}", name, result.first_line,
           result.count,
           hint.rows > 0 ? "an image of " + to_string(hint)
                         : "a square image, such as 1 + 784 for 28x28. For other images, give "
                           "--set rows=N --set cols=N");
  }
  result.shape = shape_of_row(std::ssize(columns), hint);
  result.pixels = std::move(columns);
}

// Columns named pixel0, pixel1 and so on are taken in that order, wherever they stand.
void order_by_name(CsvColumns& columns) {
  std::vector<std::pair<double, size_t>> numbered;
  std::set<std::string> prefixes;
  for (const size_t column : columns.pixels) {
    if (column >= columns.header.size()) return;
    const std::string& title = columns.header[column];
    const size_t digits = title.find_last_not_of("0123456789") + 1;
    const std::optional<double> number = parse_number(std::string_view(title).substr(digits));
    prefixes.insert(join(words_of(title.substr(0, digits)), ""));
    if (!number || prefixes.size() > 1) return;
    numbered.emplace_back(*number, column);
  }
  std::sort(numbered.begin(), numbered.end());
  for (size_t i = 0; i < numbered.size(); ++i) columns.pixels[i] = numbered[i].second;
}

}  // namespace

CsvColumns find_csv_columns(const std::filesystem::path& path, const ImageShape& hint) {
  const std::string name = path.string();
  std::vector<std::pair<int64_t, std::string>> lines;
  LineReader reader(path);
  for (size_t bytes = 0; lines.size() < kSampleLines && bytes < kSampleBytes;) {
    const std::optional<std::string_view> line = reader.next();
    if (!line) break;
    bytes += line->size() + 1;
    if (line->find_first_not_of(" \t,;|\"") != std::string_view::npos)
      lines.emplace_back(reader.number(), *line);
  }
  if (lines.empty()) refuse("{} is empty: it has no rows", name);

  CsvColumns result;
  const auto shorter = [](const auto& a, const auto& b) {
    return a.second.size() < b.second.size();
  };
  result.separator = find_separator(std::max_element(lines.begin(), lines.end(), shorter)->second);
  std::vector<Row> rows;
  size_t widest = 0;
  for (const auto& [number, line] : lines) {
    // numpy.savetxt puts "# " before a header.
    rows.push_back({number, {}});
    split_cells(std::string_view(line).substr(line[0] == '#' ? 1 : 0), result.separator,
                rows.back().cells);
    if (rows.back().cells.empty())
      rows.pop_back();
    else if (mostly_numbers(rows.back()))
      widest = std::max(widest, rows.back().cells.size());
  }

  // Titles are short rows above the header. A short row of numbers is data, and is refused later.
  auto row = rows.begin();
  for (; row != rows.end(); ++row) {
    const bool wide = row->cells.size() * 2 > widest;
    if (wide && is_header(*row)) {
      const bool replaces = result.header.empty() ||
                            std::none_of(result.header.begin(), result.header.end(), names_label);
      if (replaces) result.header.assign(row->cells.begin(), row->cells.end());
    } else if (wide || (row->cells.size() > 2 && mostly_numbers(*row))) {
      break;
    }
  }
  if (row == rows.end())
    refuse("{} has no rows of numbers. A row is a label and the pixels of one image", name);
  result.first_line = row->line;
  rows.erase(rows.begin(), row);
  std::erase_if(rows, [&](const Row& other) {
    return other.line != result.first_line &&
           (!mostly_numbers(other) || other.cells.size() * 2 <= widest);
  });

  // The usual width, so that one bad row is blamed and not all the others.
  std::vector<size_t> widths;
  widths.reserve(rows.size());
  for (const Row& sample : rows) widths.push_back(sample.cells.size());
  std::sort(widths.begin(), widths.end());
  result.count = widths[widths.size() / 2];
  // R leaves out the title of its column of row numbers.
  if (result.header.size() + 1 == result.count && Column(rows, 0).counts_rows && rows.size() > 1)
    result.header.insert(result.header.begin(), "");
  if (!result.header.empty() && result.header.size() < result.count) {
    refuse("{}, line {}: the row has {} columns, but the header has {}", name, result.first_line,
           result.count, result.header.size());
  }
  result.count = std::max(result.count, result.header.size());
  choose_columns(rows, hint, name, result);
  check_shape(result.shape, name);
  order_by_name(result);
  return result;
}

}  // namespace weft
