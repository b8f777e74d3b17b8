#include <gmock/gmock.h>

#include <bit>
#include <cmath>
#include <cstring>

#include "runtime/data/pictures/decode.h"
#include "runtime/data/pictures/thumbnail.h"
#include "runtime/files/files.h"
#include "runtime/report/html.h"
#include "runtime/report/report.h"
#include "runtime/report/tensorboard.h"
#include "tests/runtime/data/samples.h"
#include "tests/support/support.h"

namespace weft::test {
namespace {

using testing::ContainsRegex;
using testing::EndsWith;
using testing::HasSubstr;
using testing::Not;

// The payloads of an event file, whose checksums must be right.
std::vector<std::string> records_of(std::string_view file) {
  const auto take = [&](size_t size) {
    const std::string_view part = file.substr(0, size);
    uint32_t masked = 0;
    std::memcpy(&masked, file.substr(size, 4).data(), 4);
    EXPECT_EQ(std::rotl(masked - 0xA282EAD8U, 15), crc32c(part));
    file.remove_prefix(size + 4);
    return part;
  };
  std::vector<std::string> records;
  while (!file.empty()) {
    uint64_t length = 0;
    std::memcpy(&length, take(8).data(), 8);
    records.emplace_back(take(length));
  }
  return records;
}

TEST(TensorBoard, EventsFollowTheFormatAndAResumeComesLast) {
  EXPECT_EQ(crc32c("123456789"), 0xE3069283);  // The standard check value.
  const ScratchFolder folder;
  EventWriter(folder.path(), 1).add({.step = 300, .loss = 1.5});
  const EventWriter resumed(folder.path(), 201);
  const auto files = list_folder(folder.path());
  ASSERT_EQ(files.size(), 2);
  const std::vector<std::string> first = records_of(read_file(files[0]));
  ASSERT_EQ(first.size(), 3);
  EXPECT_THAT(first[0], EndsWith(bytes_field(3, "brain.Event:2")));
  const std::string value = bytes_field(1, "train/loss") + "\x15" + big_endian(0x0000C03F, 4);
  EXPECT_THAT(first[2], HasSubstr(number_field(2, 300)));
  EXPECT_THAT(first[2], HasSubstr(bytes_field(1, value)));
  EXPECT_THAT(records_of(read_file(files[1])).back(),
              EndsWith(number_field(2, 201) + bytes_field(7, number_field(1, 1))));
}

TEST(Report, PicturesSurviveTheirEncoding) {
  for (const int64_t cols : {1, 2, 3}) {
    const std::vector<float> pixels(3 * cols, 0.2F);
    const std::string address = png_address(thumbnail({1, cols, 3}, pixels));
    const Outcome png = run("base64 -d <<< " + quote(address.substr(address.find(',') + 1)));
    EXPECT_EQ(decode_picture(png.out, "the picture").values, pixels);
  }
}

TEST(Report, ShowsTheRunAndKeepsTextAsText) {
  const ScratchFolder folder;
  for (const char* name : {"train/<b>x/1.png", "train/y/1.png", "test/<b>x/1.png",
                           "test/<b>x/2.png", "test/y/1.png"}) {
    write_file(folder / name, png({1, 1, 1}, "a"));
  }
  const std::string markup = "<script>'\"&";
  Report report{.title = markup,
                .facts = {{markup, markup}},
                .notes = {markup},
                .train_loss = {{1, 2}, {2, NAN}, {3, 2}},
                .tests = {{3, 0.5, 1, 0.25}},
                .target_accuracy = 0.9,
                .mesh = markup,
                .layout = markup,
                .ranks = {{markup, markup, markup, 3, 1, 0}, {"b"}},
                .bottleneck = markup};
  report.confusion.emplace(
      *open_images({.path = folder.path(),
                    .sizes = Sizes({{"rows", 0}, {"cols", 0}, {"channels", 0}, {"classes", 0}})}),
      std::vector{0, 0, 1}, std::vector{0, 1, 1});
  write_report(report, folder / "report.html");
  const std::string html = read_file(folder / "report.html");
  EXPECT_THAT(html, Not(ContainsRegex("<script|<b>x|nan|https?:")));
  EXPECT_THAT(html, HasSubstr("<h1>&lt;script&gt;&#39;&quot;&amp;</h1>"));
  EXPECT_THAT(html, ContainsRegex("<th>&lt;b&gt;x</th><td[^>]*>1</td><td[^>]*>1</td><td>50.0%"));
  EXPECT_THAT(html, HasSubstr("is &lt;b&gt;x<br>taken for <b>y</b>"));
  EXPECT_THAT(html, HasSubstr("<b>not reached</b>time to 90% accuracy"));
  EXPECT_THAT(html, HasSubstr(R"(class="communication" style="width:25.0%")"));
}

TEST(Report, ALongRunMakesASmallPage) {
  const ScratchFolder folder;
  Report report;
  for (int step = 1; step <= 100'000; ++step)
    report.train_loss.push_back({static_cast<double>(step), 1.0 / step});
  write_report(report, folder / "report.html");
  const std::string page = read_file(folder / "report.html");
  EXPECT_THAT(page, testing::ContainsRegex("<polyline points=\"[0-9]"));
  EXPECT_LT(page.size(), 20'000);
}

}  // namespace
}  // namespace weft::test
