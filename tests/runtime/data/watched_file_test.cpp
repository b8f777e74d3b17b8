#include "runtime/files/watched_file.h"

#include <gmock/gmock.h>

#include <fstream>

#include "runtime/data/arrays/npy.h"
#include "tests/runtime/data/samples.h"
#include "tests/support/support.h"

namespace weft::test {
namespace {

using testing::HasSubstr;

std::string error_of_reading(const WatchedFile& file) {
  char byte = 0;
  return error_of([&] { WatchedFile::check_reads_of([&] { file.read(0, &byte, 1); }); });
}

TEST(WatchedFiles, ThatAreMappedAndCutShortGiveNoBusError) {
  const ScratchFolder folder;
  write_file(folder / "x.npy", npy("<f4", {100, 1000}, std::string(400'000, '\0')));
  const NpyFile array(folder / "x.npy");
  std::filesystem::resize_file(folder / "x.npy", 200);
  std::vector<float> row(1000);
  EXPECT_THAT(error_of([&] { WatchedFile::check_reads_of([&] { array.read(99, row); }); }),
              HasSubstr("x.npy has been cut short during the run"));
}

TEST(WatchedFiles, ThatAreReplacedMatterOnlyOnceTheyAreClosed) {
  const ScratchFolder folder;
  write_file(folder / "a", "first");
  WatchedFile file(folder / "a");
  file.sample();
  write_whole_file(folder / "a", "other");
  EXPECT_EQ(error_of_reading(file), "no error");
  file.close();
  EXPECT_THAT(error_of_reading(file), HasSubstr("rewritten"));
  std::filesystem::remove(folder / "a");
  EXPECT_THAT(error_of_reading(file), HasSubstr("removed"));
}

TEST(WatchedFiles, ThatAreLargeAreComparedInSamples) {
  const ScratchFolder folder;
  write_file(folder / "a", "");
  std::filesystem::resize_file(folder / "a", 100'000'000);
  WatchedFile file(folder / "a");
  file.sample();
  char byte = 0;
  file.read(20'000, &byte, 1);
  const auto write_at = [&](int64_t offset) {
    const auto time = last_write_time(folder / "a");
    std::fstream(folder / "a").seekp(offset).put('!').flush();
    last_write_time(folder / "a", time + std::chrono::seconds(1));
  };
  write_at(10'000);
  testing::internal::CaptureStderr();
  EXPECT_EQ(error_of_reading(file), "no error");
  EXPECT_THAT(testing::internal::GetCapturedStderr(), HasSubstr("a was touched or written to"));
  write_at(20'000);
  EXPECT_THAT(error_of_reading(file), HasSubstr("rewritten"));
}

}  // namespace
}  // namespace weft::test
