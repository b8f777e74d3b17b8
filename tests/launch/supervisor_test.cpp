// The supervisor's parts that need no processes.
#include <gmock/gmock.h>

#include "launch/supervisor/hosts.h"
#include "launch/supervisor/smaller_mesh.h"
#include "runtime/cluster/hearing.h"
#include "tests/support/support.h"

namespace weft::test {
namespace {

using ::testing::HasSubstr;
using ::testing::Optional;

TEST(Hostfiles, OfEachLauncherAndEditorAreRead) {
  const ScratchFolder folder;
  const auto read = [&](const std::string& text) {
    write_file(folder / "hosts", text);
    return to_string(read_hostfile(folder / "hosts"));
  };
  EXPECT_EQ(read("# two\na slots=8 max_slots=8\n\n\tb.c  slots = 4 # four"), "a:8,b.c:4");
  EXPECT_EQ(read("\xEF\xBB\xBFme@a:8\r\nb:4\r\n"), "me@a:8,b:4");
  EXPECT_EQ(read("a\na\nb\na\n"), "a:3,b:0");
  EXPECT_EQ(read(std::string("\xFF\xFE"
                             "a\0:\0"
                             "2\0",
                             8)),
            "a:2");
  EXPECT_THAT(error_of([&] { read("a\nb slots=0"); }), HasSubstr("hosts, line 2: the slots of b"));
  EXPECT_THAT(error_of([&] { read("a b"); }), HasSubstr("'b' follows a"));
  EXPECT_THAT(error_of([&] { read("a:2 slots=3"); }), HasSubstr("slots twice"));
  EXPECT_THAT(error_of([&] { read("# none"); }), HasSubstr("names no host"));
}

TEST(Hosts, HaveNamesThatAreSafeOnACommandLine) {
  EXPECT_EQ(to_string(parse_hosts("a:8, b:8,")), "a:8,b:8");
  for (const char* text : {"-oProxyCommand=x", "a;b", "$(a):2", "node[1-4]", ":8"})
    EXPECT_THAT(error_of([&] { parse_hosts(text); }), HasSubstr("not the name of a host")) << text;
  EXPECT_EQ(to_string(first_slots(parse_hosts("a:8,b:8,c:8"), 12)), "a:8,b:4");
}

TEST(SmallerMesh, GivesUpDataParallelismFirst) {
  const auto shrunk = [](const char* mesh, const char* layout, int ranks) {
    return to_string(smaller_mesh(Mesh::parse(mesh), layout, ranks));
  };
  EXPECT_EQ(shrunk("all:24", "", 16), "all:16");
  EXPECT_EQ(shrunk("model:8,data:4", "heads:model,batch:data", 30), "model:8,data:3");
  EXPECT_EQ(shrunk("pipe:2,data:3,model:4", "pipeline+fsdp+tensor", 16), "pipe:2,data:2,model:4");
  EXPECT_EQ(shrunk("pipe:3,model:8", "layers:pipe,heads:model", 16), "pipe:2,model:8");
  EXPECT_EQ(shrunk("data:2,model:8", "fsdp+tensor", 4), "data:1,model:4");
}

TEST(News, LeavesAStreamItsOwnTextWhereverThatIsCut) {
  const std::string stream =
      "50%\x1eid 3 gpu-b e69 two\x1flines\n\x1eother 1 a b5\n\x1e\x1eid 0 a s7\nend";
  for (size_t cut = 0; cut <= stream.size(); ++cut) {
    NewsReader reader("id");
    std::string rest = reader.filter(stream.substr(0, cut));
    rest += reader.filter(stream.substr(cut));
    EXPECT_EQ(rest,
              "50%\x1eother 1 a b5\n\x1e"
              "end");
    const std::vector<News> news = reader.take();
    ASSERT_EQ(news.size(), 2);
    EXPECT_EQ(std::tie(news[0].kind, news[0].rank, news[0].host, news[0].text),
              std::tuple(News::ending, 3, "gpu-b", "69 two\nlines"));
    EXPECT_EQ(news[1].kind, News::saved);
  }
}

TEST(Hearing, NamesSilentRanksAndKeepsTheFirstVerdict) {
  Hearing hearing(2, 300);
  hearing.hear({News::beat, 0, "a", "20"});
  hearing.pass(20);
  EXPECT_THAT(hearing.find_silence(), Optional(HasSubstr("only 1 of 2 ranks started")));
  hearing.hear({News::beat, 1, "b", "20"});
  EXPECT_FALSE(hearing.find_silence());
  hearing.pass(1);
  EXPECT_THAT(hearing.find_silence(), Optional(HasSubstr("no answer from rank 0 on a for")));

  // A rank that is lost while a finished job leaves takes nothing from it.
  hearing.hear({News::ending, 0, "a", "0 "});
  hearing.hear({News::ending, 1, "b", "69 lost"});
  EXPECT_FALSE(hearing.is_over());
  hearing.pass(5);
  EXPECT_TRUE(hearing.is_over());
  EXPECT_EQ(hearing.ending().status, 0);
}

TEST(Hearing, GivesUpALoneRankThatAnswersButHasStoppedTraining) {
  Hearing hearing(1, 5);
  const auto after_ten_minutes = [&](const char* beat) {
    hearing.pass(600);
    hearing.hear({News::beat, 0, "a", beat});
    return hearing.find_silence();
  };
  for (const char* beat : {"5 0", "5 0", "5 7", "5 8"}) EXPECT_FALSE(after_ten_minutes(beat));
  EXPECT_THAT(after_ten_minutes("5 8"), Optional(HasSubstr("has not moved for 600 s")));
}

}  // namespace
}  // namespace weft::test
