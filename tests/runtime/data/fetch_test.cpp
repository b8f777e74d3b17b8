#include "runtime/data/fetch.h"

#include <gmock/gmock.h>

#include <future>

#include "runtime/files/files.h"
#include "tests/runtime/data/mirror.h"
#include "tests/runtime/data/samples.h"
#include "tests/support/support.h"

namespace weft::test {
namespace {

namespace fs = std::filesystem;
using testing::HasSubstr;
using testing::UnorderedElementsAre;

class Fetch : public testing::Test {
 protected:
  fs::path fetch(const std::vector<std::string>& mirrors, bool verify = false) const {
    // The checksum is the example of FIPS 180-2.
    const RemoteDataset toy{
        "toy",
        "A toy.",
        {},
        {{"a.gz", 3, "ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad"}}};
    return fetch_dataset(
        toy, {.cache = cache.path(), .mirrors = mirrors, .verify = verify, .patience_seconds = 1});
  }
  std::vector<std::string> cached() const {
    std::vector<std::string> names;
    for (const auto& entry : fs::directory_iterator(cache / "toy"))
      names.push_back(entry.path().filename());
    return names;
  }

  ScratchFolder cache;
  std::string good = Mirror::ok(gzip("abc"));
};

TEST_F(Fetch, ManyCallersDownloadOnce) {
  const Mirror mirror({{"/toy/a.gz", good}});
  std::vector<std::future<fs::path>> callers(4);
  for (auto& caller : callers)
    caller = std::async(std::launch::async, [&] { return fetch({mirror.url()}); });
  for (auto& caller : callers) EXPECT_EQ(read_head(caller.get() / "a.gz"), "abc");
  EXPECT_EQ(mirror.files_served(), 1);
}

TEST_F(Fetch, ABadMirrorLeavesNothingAndTheNextIsTried) {
  const std::pair<std::string, const char*> faults[] = {
      {"HTTP/1.1 503 Busy\r\n\r\n", "503"},
      {Mirror::ok("<html>Sign in</html>"), "HTML"},
      {Mirror::ok(gzip("abd")), "checksum"},
      {good.substr(0, good.size() - 4), "with 4 bytes"},
      {Mirror::ok(std::string(1 << 20, 'x')), "larger"}};
  for (const auto& [response, cause] : faults) {
    const Mirror mirror({{"/bad/a.gz", response},
                         {"/good/a.gz", "HTTP/1.1 302 Found\r\nLocation: /moved\r\n\r\n"},
                         {"/moved", good}});
    fs::remove_all(cache / "toy");
    EXPECT_THAT(error_of([&] { fetch({mirror.url() + "bad"}); }), HasSubstr(cause));
    EXPECT_THAT(cached(), UnorderedElementsAre(".lock"));
    EXPECT_EQ(read_head(fetch({mirror.url() + "bad", mirror.url() + "good"}) / "a.gz"), "abc");
  }
}

TEST_F(Fetch, ASilentMirrorIsGivenUp) {
  const Mirror mirror({{"/toy/a.gz", ""}, {"/a.gz", good}});
  EXPECT_EQ(read_head(fetch({mirror.url()}) / "a.gz"), "abc");
  EXPECT_EQ(mirror.files_served(), 2);
}

TEST_F(Fetch, ADamagedCacheIsMended) {
  const Mirror mirror({{"/a.gz", good}});
  write_file(cache / "toy/a.gz", "ab");
  write_file(cache / "toy/.a.gz.12345678.partial", "a");
  EXPECT_EQ(read_head(fetch({mirror.url()}, true) / "a.gz"), "abc");
  EXPECT_THAT(cached(), UnorderedElementsAre(".lock", "a.gz"));
}

}  // namespace
}  // namespace weft::test
