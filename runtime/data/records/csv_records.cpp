// Records from CSV and TSV. Unlike the cells of numbers in csv_rows.h, these are text, in which
// every blank and quote counts.
#include <algorithm>

#include "layouts/messages.h"
#include "runtime/data/records/record_reader.h"
#include "runtime/data/records/text_cursor.h"
#include "runtime/files/csv_rows.h"

namespace weft {
namespace {

constexpr size_t kMostColumns = 10'000;

bool ends_line(int c) { return c == '\n' || c == '\r' || c == TextCursor::kEnd; }

// How a file writes its rows, as its header shows.
struct CsvDialect {
  int separator = '\n';      // No cell has a separator if there is only one column.
  bool padded = false;       // Blanks follow each separator, and are no part of the cell.
  bool has_returns = false;  // Lines end in CRLF or CR.
  int64_t header_line = 0;
};

CsvDialect dialect_of(std::string_view header, bool named_tsv) {
  const char found = find_separator(header);
  CsvDialect dialect;
  if (found != ' ') dialect.separator = static_cast<uint8_t>(found);
  if (named_tsv && header.find('\t') != std::string::npos) dialect.separator = '\t';
  const auto separator = static_cast<char>(dialect.separator);
  dialect.padded = true;
  for (size_t at = 0; at + 1 < header.size(); ++at)
    dialect.padded = dialect.padded && (header[at] != separator || header[at + 1] == ' ');
  dialect.padded = dialect.padded && header.find(std::string{separator, ' '}) != std::string::npos;
  return dialect;
}

// The header is the first row with a wanted name, and with nothing but titles above it. Failing
// that, it is the first row.
CsvDialect find_csv_header(const std::filesystem::path& path, const Names& wanted) {
  constexpr int64_t kMostLines = 12;
  std::string head;
  TextStream(path).read(head);
  std::optional<CsvDialect> first;
  std::vector<std::string_view> cells;
  size_t widest_above = 0;
  std::string_view rest = head;
  for (int64_t number = 1; number <= kMostLines && !rest.empty(); ++number) {
    const std::string_view line = rest.substr(0, rest.find_first_of("\r\n"));
    rest.remove_prefix(line.size());
    CsvDialect dialect = dialect_of(line, extension_of(path) == ".tsv");
    dialect.has_returns = rest.starts_with('\r');
    dialect.header_line = number;
    rest.remove_prefix(rest.starts_with("\r\n") ? 2 : std::min<size_t>(rest.size(), 1));
    split_cells(line, static_cast<char>(dialect.separator), cells);
    // Below a row as wide as this one, "text" is a value and names no column.
    const bool below_titles = widest_above <= 1 || widest_above < cells.size();
    if (below_titles && std::ranges::find_first_of(cells, wanted, same_field_name) != cells.end())
      return dialect;
    widest_above = std::max(widest_above, cells.size());
    if (!first && !cells.empty()) first = dialect;
  }
  return first.value_or(CsvDialect{});
}

class CsvRecords final : public RecordReader {
 public:
  CsvRecords(const std::filesystem::path& path, const Names& wanted)
      : dialect_(find_csv_header(path, wanted)),
        stream_(path),
        cursor_({path, Format::csv}, [this](std::string& text) { return stream_.read(text); }) {
    while (cursor_.line() < dialect_.header_line && cursor_.at(0) != TextCursor::kEnd)
      cursor_.take(1);
    header_ = next_row().value_or(Names());
    while (!header_.empty() && header_.back().empty()) header_.pop_back();
    for (const std::string& name : wanted) {
      if (std::ranges::count(header_, name) > 1)
        cursor_.refuse_at(line_, fmt::format("two columns are called '{}'", name));
    }
  }

  std::optional<FileRecord> next() override {
    while (std::optional<Names> cells = next_row()) {
      while (cells->size() > header_.size() && cells->back().empty()) cells->pop_back();
      if (cells->size() != header_.size()) {
        cursor_.refuse_at(line_,
                          fmt::format("the row has {} cell{}, and the header has {}. A cell "
                                      "with a separator or a line end needs double quotes",
                                      cells->size(), cells->size() > 1 ? "s" : "", header_.size()));
      }
      if (*cells == header_) continue;  // Files that were joined have their headers.
      FileRecord record{nlohmann::json::object(), line_};
      for (size_t i = 0; i < header_.size(); ++i)
        record.fields[header_[i]] = std::move((*cells)[i]);
      return record;
    }
    return std::nullopt;
  }

  double share_read() const override { return stream_.share_read(); }

 private:
  bool ends_cell(int c) const { return c == dialect_.separator || ends_line(c); }

  // Passes over blank rows, also those of which a spreadsheet has left the separators.
  std::optional<Names> next_row() {
    while (cursor_.at(0) != TextCursor::kEnd) {
      cursor_.skip(kByteOrderMark);
      if (cursor_.at(0) == '\x1A' && cursor_.at(1) == TextCursor::kEnd) break;
      line_ = cursor_.line();
      // One column has no other way to show an empty text than "".
      const bool is_quoted = cursor_.at(0) == '"' && header_.size() == 1;
      Names cells = {take_cell()};
      while (!ends_line(cursor_.at(0))) {
        if (cells.size() == kMostColumns)
          cursor_.refuse_at(line_, fmt::format("the row has more than {} cells", kMostColumns));
        cursor_.take(1);
        while (dialect_.padded && cursor_.skip(" ")) {
        }
        cells.push_back(take_cell());
      }
      cursor_.take(1);
      const auto has_text = [](const std::string& cell) {
        return cell.find_first_not_of(" \t") != std::string::npos;
      };
      if (is_quoted || std::ranges::any_of(cells, has_text)) return cells;
    }
    return std::nullopt;
  }

  std::string take_cell() {
    if (cursor_.at(0) == '"') {
      if (std::optional<std::string> cell = take_quoted_cell()) return std::move(*cell);
    }
    size_t length = 0;
    while (!ends_cell(cursor_.at(length))) ++length;
    return std::string(cursor_.take(length));
  }

  // Within the quotes, a quote is written twice. Many TSV files quote nothing, so in those a cell
  // that only starts with a quote gives nothing here, and is taken as it stands.
  std::optional<std::string> take_quoted_cell() {
    std::string cell;
    size_t at = 1;
    for (int c = 0; (c = cursor_.at(at)) != TextCursor::kEnd; ++at) {
      if (c == '"' && cursor_.at(at + 1) != '"') break;
      at += c == '"' ? 1 : 0;
      cell += static_cast<char>(c);
    }
    const bool closed = cursor_.at(at) == '"';
    while (closed && cursor_.at(at + 1) == ' ' && dialect_.separator != '\t') ++at;
    if (closed && ends_cell(cursor_.at(at + 1))) {
      cursor_.take(at + 1);
      return had_line_ends_converted(cell) ? with_plain_line_ends(cell) : cell;
    }
    if (dialect_.separator == '\t') return std::nullopt;
    cursor_.refuse_at(cursor_.line(),
                      closed ? "a cell goes on after its closing quote. Either a quote is missing, "
                               "or one within the cell must be written twice"
                             : "a quote is never closed");
  }

  // Converting a file to CRLF also changes the line ends within its cells, and leaves no lone LF.
  bool had_line_ends_converted(std::string_view cell) const {
    if (!dialect_.has_returns) return false;
    for (size_t at = cell.find('\n'); at != std::string::npos; at = cell.find('\n', at + 1)) {
      if (at == 0 || cell[at - 1] != '\r') return false;
    }
    return true;
  }

  CsvDialect dialect_;
  TextStream stream_;
  TextCursor cursor_;
  Names header_;
  int64_t line_ = 0;  // Where the last row started.
};

}  // namespace

std::unique_ptr<RecordReader> read_csv_records(const std::filesystem::path& path,
                                               const WantedFields& wanted) {
  return std::make_unique<CsvRecords>(path, wanted.names);
}

}  // namespace weft
