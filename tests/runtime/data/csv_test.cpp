// CSV files as people save them give the clean file's images, or a message with the cause.
#include <gmock/gmock.h>

#include <map>
#include <sstream>

#include "layouts/messages.h"
#include "runtime/files/files.h"
#include "tests/runtime/data/reading.h"
#include "tests/support/support.h"

namespace weft::test {
namespace {

using testing::AllOf;
using testing::Contains;
using testing::HasSubstr;
using Cells = std::vector<std::string>;

std::string replaced(std::string text, const std::string& from, const std::string& to) {
  for (size_t at = 0; (at = text.find(from, at)) != std::string::npos; at += to.size())
    text.replace(at, from.size(), to);
  return text;
}

// Row 0 is the header.
std::string edited(const std::string& text, const std::function<void(int, Cells&)>& edit,
                   const char* separator = ",") {
  std::string out;
  std::istringstream lines(text);
  int row = 0;
  for (std::string line; std::getline(lines, line);) {
    Cells cells;
    std::istringstream stream(line);
    for (std::string cell; std::getline(stream, cell, ',');) cells.push_back(cell);
    edit(row++, cells);
    out += join(cells, separator) + "\n";
  }
  return out;
}

std::string respelled(const std::string& text, const std::function<std::string(double)>& spell,
                      const char* separator = ",") {
  return edited(
      text,
      [&](int row, Cells& cells) {
        for (std::string& cell : cells) cell = row == 0 ? cell : spell(std::stod(cell));
      },
      separator);
}

std::string headless(const std::string& text) { return text.substr(text.find('\n') + 1); }

class Csv : public testing::Test {
 protected:
  Images read(const std::string& text, ImageShape shape = {}) const {
    write_file(folder / "test.csv", text);
    return images_of(*open_image_data(folder / "test.csv", {.needs_train = false, .image = shape}),
                     Split::test);
  }
  std::string refusal(const std::string& text) const {
    return error_of([&] { read(text); });
  }
  std::string with_cell(int line, size_t column, const std::string& value) const {
    return edited(clean, [&](int row, Cells& cells) {
      if (row + 1 == line) cells[column - 1] = value;
    });
  }

  ScratchFolder folder;
  Images images = random_images(12, {5, 5, 1}, 4, 3);
  std::string clean = csv(images);
};

TEST_F(Csv, EveryFormGivesTheCleanResult) {
  const std::string last = edited(
      clean, [](int, Cells& cells) { std::rotate(cells.begin(), cells.begin() + 1, cells.end()); });
  const auto numbered = [&](const std::string& title) {
    return edited(clean, [&](int row, Cells& cells) {
      cells.insert(cells.begin(), row == 0 ? title : std::to_string(row - 1));
    });
  };
  std::string utf16 = "\xFF\xFE";
  for (const char c : replaced(clean, ",", "\t")) utf16 += {c, '\0'};
  const std::map<std::string, std::string> forms = {
      {"clean", clean},
      {"no header", headless(clean)},
      {"no last line end", clean.substr(0, clean.size() - 1)},
      {"gzip", gzip(clean)},
      {"semicolons", replaced(clean, ",", ";")},
      {"sep line", "sep=;\n" + replaced(clean, ",", ";")},
      {"spaces", headless(replaced(clean, ",", "  "))},
      {"padded", replaced(clean, ",", " , ")},
      {"CRLF", replaced(clean, "\n", "\r\n")},
      {"CR", replaced(clean, "\n", "\r")},
      {"mark", "\xEF\xBB\xBF" + clean},
      {"mark, no header", "\xEF\xBB\xBF" + headless(clean)},
      {"UTF-16", utf16},
      {"UTF-16, no mark", utf16.substr(2)},
      {"Latin-1", "Donn\xE9\x65s\n" + clean},
      {"title", "Digits, 2024 export\n\n" + clean},
      {"padded title", "Digits" + std::string(25, ',') + "\n" + headless(clean)},
      {"empty rows", replaced(clean, "\n", "\n\n,,,\n")},
      {"empty columns", replaced(clean, "\n", ",,\n")},
      {"header case", replaced(replaced(clean, "label", " LABEL"), "pixel", "Pixel ")},
      {"other label name", replaced(last, "label", "Ziffer")},
      {"comments", "#first\n" + clean + "# last\n"},
      {"numpy header", "# " + clean},
      {"pandas header", edited(clean,
                               [](int row, Cells& cells) {
                                 for (size_t i = 0; row == 0 && i < cells.size(); ++i)
                                   cells[i] = std::to_string(i);
                               })},
      {"pandas index", numbered("")},
      {"id column", numbered("ID")},
      {"index, no header", headless(numbered(""))},
      {"joined", clean.substr(0, clean.find('\n') + 1) + clean},
      {"label last", last},
      {"label last, no header", headless(last)},
      {"reversed",
       edited(clean, [](int, Cells& cells) { std::reverse(cells.begin(), cells.end()); })},
      {"quoted", respelled(clean, [](double v) { return fmt::format("\"{}\"", v); })},
      {"12.0", respelled(clean, [](double v) { return fmt::format("{:.1f}", v); })},
      {"12,0", respelled(
                   clean, [](double v) { return fmt::format("{},0", v); }, ";")},
      {"1.2e+01", headless(respelled(clean, [](double v) { return fmt::format("{:.18e}", v); }))},
      {"scaled", edited(clean, [](int row, Cells& cells) {
         for (size_t i = 1; row > 0 && i < cells.size(); ++i)
           cells[i] = fmt::format("{}", std::stod(cells[i]) / 255);
       })}};
  for (const auto& form : forms) {
    EXPECT_EQ(error_of([&] { EXPECT_TRUE(read(form.second) == images) << form.first; }), "no error")
        << form.first;
  }
}

TEST_F(Csv, ABadRowIsNamedByItsLine) {
  EXPECT_THAT(refusal(with_cell(4, 9, "n/a")),
              HasSubstr("test.csv, line 4, column 9: the pixel is 'n/a'"));
  EXPECT_THAT(refusal(with_cell(2, 9, "nan")), HasSubstr("line 2, column 9"));
  EXPECT_THAT(refusal(with_cell(5, 9, "")), HasSubstr("line 5, column 9"));
  EXPECT_THAT(refusal(with_cell(3, 1, "1.5")), HasSubstr("line 3: the label is '1.5'"));
  EXPECT_THAT(refusal(with_cell(3, 1, "#N/A")), HasSubstr("line 3: the label is '#N/A'"));
  EXPECT_THAT(refusal(with_cell(2, 1, "x")), HasSubstr("line 2: the label is 'x'"));
  EXPECT_THAT(refusal(with_cell(6, 2, "1,2")), HasSubstr("line 6: the row has 27 columns"));
  EXPECT_THAT(refusal(with_cell(6, 2, "\"1")), HasSubstr("line 6: a quote is never closed"));
  EXPECT_THAT(refusal(clean + "1,0,0"), HasSubstr("line 14: the row has 3 columns"));
  EXPECT_THAT(refusal(clean.substr(0, clean.find('\n'))), HasSubstr("no rows of numbers"));
  EXPECT_THAT(refusal("\n\n"), HasSubstr("empty"));
  EXPECT_THAT(refusal(gzip(std::string(17 << 20, '1'))), HasSubstr("longer than"));
}

TEST_F(Csv, AnAmbiguousLabelIsNotGuessed) {
  for (size_t i = 0; i < images.pixels.size(); ++i)
    images.pixels[i].back() = static_cast<char>(i % 3);
  EXPECT_THAT(refusal(headless(csv(images))), HasSubstr("first column or the last"));
  EXPECT_TRUE(read(csv(images)) == images);
}

TEST_F(Csv, AFileSortedByClassShowsItsLabelsLate) {
  images = random_images(500, {5, 5, 1}, 1, 0);
  std::fill(images.labels.begin() + 300, images.labels.end(), 1);
  images.pixels[3].front() = images.pixels[4].back() = 2;
  const auto label_last = [](int, Cells& cells) {
    std::rotate(cells.begin(), cells.begin() + 1, cells.end());
  };
  EXPECT_TRUE(read(headless(csv(images))) == images);
  EXPECT_TRUE(read(headless(edited(csv(images), label_last))) == images);
}

TEST_F(Csv, OtherShapesNeedTheirSize) {
  images = random_images(4, {4, 6, 1}, 2, 0);
  EXPECT_THAT(refusal(csv(images)), AllOf(HasSubstr("25 columns"), HasSubstr("rows=N")));
  EXPECT_TRUE(read(csv(images), {4, 6, 0}) == images);
}

TEST_F(Csv, ColourComesInTriplesOrPlanes) {
  Images planes = images = random_images(3, {16, 16, 3}, 3, 0);
  for (size_t i = 0; i < 3; ++i) {
    for (size_t at = 0; at < 768; ++at) {
      planes.pixels[i][at % 3 * 256 + at / 3] = images.pixels[i][at] =
          static_cast<char>(at / 48 * 4 + at % 48 / 3 * 3 + at % 3 * 50 + i);
    }
  }
  EXPECT_TRUE(read(csv(images)) == images);
  EXPECT_TRUE(read(csv(planes)) == images);
}

TEST_F(Csv, LabelsMayBeNames) {
  const auto named = [](int row, Cells& cells) {
    cells[0] = row == 0 ? "class" : std::string(1, static_cast<char>(cells[0][0] - '0' + 'A'));
  };
  EXPECT_TRUE(read(edited(clean, named)) == images);
  EXPECT_THAT(refusal(edited(clean, named) + "Total," + join(Cells(25, "900"), ",")),
              HasSubstr("line 14 is a row of totals"));
}

TEST_F(Csv, NamesInUtf16KeepTheirSurrogatePairs) {
  const std::u16string text = u"\uFEFFlabel,a,b,c,d\n🐈,1,2,3,4\n🐕,1,2,3,4\n";
  write_file(folder / "a.csv", bytes_of(text));
  EXPECT_THAT(open_image_data(folder / "a.csv")->info().class_names,
              testing::ElementsAre("🐈", "🐕"));
}

TEST_F(Csv, KagglesUnlabelledTestFileGivesAHoldOut) {
  write_file(folder / "train.csv", clean);
  write_file(folder / "test.csv",
             edited(clean, [](int, Cells& cells) { cells.erase(cells.begin()); }));
  write_file(folder / "sample_submission.csv", "ImageId,Label\n1,0\n");
  const DataInfo info = open_image_data(folder.path())->info();
  EXPECT_EQ(std::pair(info.train_examples, info.test_examples), std::pair(11L, 1L));
  EXPECT_THAT(info.notes, AllOf(Contains(HasSubstr("test.csv has no labels")),
                                Contains(HasSubstr("held out"))));
}

}  // namespace
}  // namespace weft::test
