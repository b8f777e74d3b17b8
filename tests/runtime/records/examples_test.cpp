// What the examples of records hold: alone, packed and mixed, and out of the cache.
#include <future>
#include <set>
#include <thread>

#include "tests/runtime/records/on_records.h"

namespace weft::test {
namespace {

using testing::Contains;
using testing::Each;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::UnorderedElementsAreArray;

class RecordExamples : public OnRecords {
 protected:
  std::vector<std::filesystem::path> cached() const {
    std::vector<std::filesystem::path> files;
    for (const auto& entry : std::filesystem::recursive_directory_iterator(scratch / "cache")) {
      if (entry.is_regular_file() && entry.path().filename() != ".lock") files.push_back(entry);
    }
    return files;
  }
};

TEST_F(RecordExamples, DocumentsAreJoinedAndCut) {
  file("set/train.jsonl", R"({"text":"abc"} {"text":""} {"text":"defgh"})");
  file("set/test.jsonl", R"({"text":"wxyz"})");
  DataRequest request = asking("set", 4);
  request.end_token = [] { return '$'; };
  request.document_masks = true;
  const auto data = open_next_tokens(request);
  EXPECT_FALSE(data->info().skips_labels);
  EXPECT_EQ(rows_of(*data, Split::train), (Rows{{.tokens = {'a', 'b', 'c', '$'},
                                                 .labels = {'b', 'c', '$', '$'},
                                                 .positions = {0, 1, 2, 3}},
                                                {.tokens = {'$', 'd', 'e', 'f'},
                                                 .labels = {'d', 'e', 'f', 'g'},
                                                 .positions = {0, 0, 1, 2}}}));
  EXPECT_THAT(rows_of(*data, Split::test)[0].labels, ElementsAre('x', 'y', 'z', '$'));
}

TEST_F(RecordExamples, DocumentsGiveTheExamplesOfTheirTokenFile) {
  std::string lines;
  std::vector<int32_t> tokens;
  for (int i = 0; i < 60; ++i) {
    const std::string document = fmt::format("{} café", i * i * i);
    lines += Json({{"text", document}}).dump() + "\n";
    for (const uint8_t byte : document) tokens.push_back(byte);
    tokens.push_back(0);
  }
  file("a.jsonl", lines);
  file("a.npy", npy("<i4", {std::ssize(tokens)}, packed(tokens, 4)));
  for (const Split split : {Split::train, Split::test}) {
    const auto rows = [&](const char* name) {
      DataRequest request = asking(name, 13);
      request.document_masks = true;
      return rows_of(*open_next_tokens(request), split);
    };
    EXPECT_GT(rows("a.npy").size(), 3);
    EXPECT_EQ(rows("a.jsonl"), rows("a.npy"));
  }
}

TEST_F(RecordExamples, OnlyCompletionsAndTheirEndsAreTargets) {
  file("set/train.csv", "prompt,completion\nab,c\nab,cdefg\nabcdef,g\nabcde,f\n");
  file("set/test.csv", "prompt,completion\na,\n");
  const auto data = open_next_tokens(asking("set", 5));
  const Rows rows = rows_of(*data, Split::train);
  ASSERT_EQ(rows.size(), 4);
  EXPECT_EQ(rows[0], (ExampleValues{.tokens = {'a', 'b', 'c', 0, 0},
                                    .labels = {-1, 'c', 0, -1, -1},
                                    .positions = {0, 1, 2, 0, 1}}));
  EXPECT_THAT(rows[1].labels, ElementsAre(-1, 'c', 'd', 'e', 'f'));
  EXPECT_THAT(rows[2].labels, Each(-1));
  EXPECT_THAT(rows[3].labels, ElementsAre(-1, -1, -1, -1, 'f'));
  EXPECT_THAT(data->info().notes, Contains("3 of 5 records were cut to 6 tokens."));
  EXPECT_THAT(data->info().notes, Contains(HasSubstr("1 of 5 records have no target")));
  EXPECT_THAT(error_of([&] { open_next_tokens(asking("set", 1)); }),
              HasSubstr("has a target in its first 2 tokens"));
}

TEST_F(RecordExamples, OnlyTheAssistantsTurnsAreTargets) {
  DataRequest request{.tokenizer = file("model/tokenizer.json", chatml_tokenizer(70'000).dump()),
                      .sizes = Sizes({{"vocab", 70'001}, {"context", 23}}),
                      .needs_train = false};
  const auto row_of = [&](const char* name, const std::string& content) {
    request.path = file(name, content);
    return rows_of(*open_next_tokens(request), Split::test).at(0);
  };
  const std::string chat =
      R"({"messages":[{"role":"user","content":"q"},{"role":"assistant","content":"no"}]})";
  const ExampleValues row = row_of("a.jsonl", chat);
  EXPECT_THAT(row.tokens, ElementsAre(1, 'u', 's', 'e', 'r', '\n', 'q', 70'000, '\n', 1, 'a', 's',
                                      's', 'i', 's', 't', 'a', 'n', 't', '\n', 'n', 'o', 70'000));
  std::vector<int32_t> labels(19, -1);
  labels.insert(labels.end(), {'n', 'o', 70'000, -1});
  EXPECT_EQ(row.labels, labels);
  EXPECT_EQ(
      row_of(
          "a.csv",
          "messages\n"
          R"("[{""role"":""user"",""content"":""q""},{""role"":""assistant"",""content"":""no""}]")"),
      row);
  EXPECT_EQ(
      row_of("halves.jsonl", R"({"prompt":[{"role":"user","content":"q"}],"completion":[)"
                             R"({"role":"assistant","content":[{"text":"n"},{"text":"o"}]}]})"),
      row);
  request.sizes = Sizes({{"vocab", 70'001}, {"context", 25}});
  labels.assign(24, -1);
  labels.push_back('b');
  for (const char* record : {R"({"messages":[{"role":"assistant","content":"a","weight":0},)"
                             R"({"role":"assistant","content":"b","weight":1}]})",
                             R"({"prompt":[{"role":"assistant","content":"a"}],)"
                             R"("completion":[{"role":"assistant","content":"b"}]})"}) {
    EXPECT_EQ(row_of("second.jsonl", record).labels, labels);
  }
  request.sizes = Sizes({{"vocab", 70'001}, {"context", 23}});
  for (const auto& [bad, words] :
       {std::pair(R"([{"role":"bot","content":"a"}])", "line 2: message 1 has the role 'bot'"),
        {R"([{"role":"user","content":"a"},{"role":"assistant"}])",
         "line 2: message 2: the message has no field 'content'"},
        {R"([{"role":"assistant","content":"","tool_calls":[1]}])",
         "line 2: message 1: it has tool_calls"},
        {R"([{"role":"user","content":[{"type":"image"}]}])", "a part of its content is not text"},
        {R"([{"role":"assistant","content":"a","weight":0.5}])", "its weight must be 0 or 1"},
        {R"("[{'role': 'user'}]")", "line 2: the field 'messages' is in Python's notation"},
        {"[]", "line 2: the field 'messages' is empty"}}) {
    // The last line is bad too, and its fault is found sooner.
    const std::string lines = fmt::format("{}\n{{\"messages\":{}}}\n{{", chat, bad);
    EXPECT_THAT(error_of([&] { row_of("a.jsonl", lines); }), HasSubstr(words));
  }
  request.fields = {{"messages", "turns"}, {"role", "from"}, {"content", "value"}};
  EXPECT_EQ(
      row_of("b.jsonl", R"({"turns":[{"from":"human","value":"q"},{"from":"gpt","value":"no"}]})"),
      row);
}

TEST_F(RecordExamples, AHoldOutIsKeptByTheRunsThatFollow) {
  file("a.jsonl", completions(50));
  DataRequest request = asking("a.jsonl");
  const auto data = open_next_tokens(request);
  const Names held = records_in(rows_of(*data, Split::test));
  Names all = records_in(rows_of(*data, Split::train));
  all.insert(all.end(), held.begin(), held.end());
  EXPECT_EQ(held.size(), 5);
  EXPECT_THAT(all, UnorderedElementsAreArray(read("a.jsonl")));
  request.seed = 1;
  EXPECT_NE(records_in(rows_of(*open_next_tokens(request), Split::test)), held);
  request.former = data->info();
  request.needs_train = false;
  EXPECT_EQ(records_in(rows_of(*open_next_tokens(request), Split::test)), held);
  request.holds_out = false;
  EXPECT_EQ(open_next_tokens(request)->info().test_examples, 50);
}

TEST_F(RecordExamples, PackedRowsHoldEachRecordOnceAndAreFull) {
  file("a.jsonl", completions(500));
  for (const int context : {9, 31, 64}) {
    DataRequest request = asking("a.jsonl", context);
    const Names alone = records_in(rows_of(*open_next_tokens(request), Split::train));
    request.pack = true;
    const Rows rows = rows_of(*open_next_tokens(request), Split::train);
    const Names together = records_in(rows);
    EXPECT_EQ(std::multiset(together.begin(), together.end()),
              std::multiset(alone.begin(), alone.end()));
    const size_t tokens = join(alone, "").size() - alone.size();
    EXPECT_GT(tokens, 0.85 * static_cast<double>(rows.size()) * context);
  }
}

TEST_F(RecordExamples, AMixtureHasItsSharesAndLeavesNothingOut) {
  for (const auto& [name, count] : {std::pair("a", 20), {"b", 70}, {"c", 10}}) {
    file(fmt::format("{}/train.jsonl", name), completions(count, name));
    file(fmt::format("{}/test.jsonl", name), completions(2, name));
  }
  DataRequest request = asking("");
  request.mixture = {{scratch / "a", 6}, {scratch / "b", 3.5}, {scratch / "c", 0.5}};
  const auto data = open_next_tokens(request);
  std::map<std::string, int> seen;
  for (const int epoch : {0, 1}) {
    std::map<char, int> counts;
    int place = 0;
    for (const std::string& record : records_in(rows_of(*data, Split::train, epoch))) {
      ++seen[record], ++counts[record[0]], ++place;
      EXPECT_NEAR(counts['a'], 0.6 * place, 1);
    }
    EXPECT_EQ(counts, (std::map<char, int>{{'a', 60}, {'b', 35}, {'c', 5}}));
  }
  EXPECT_EQ(seen.size(), 100);
  for (const auto& [record, times] : seen) EXPECT_EQ(times, record[0] == 'a' ? 6 : 1) << record;
  const Names tested = records_in(rows_of(*data, Split::test));
  EXPECT_EQ(std::set(tested.begin(), tested.end()).size(), 6);
  request.mixture[0].second = 5;
  EXPECT_NE(open_next_tokens(request)->info().fingerprint, data->info().fingerprint);
}

TEST_F(RecordExamples, TheCacheIsUsedOnlyWhileItIsRight) {
  const std::string path = file("a.jsonl", R"({"prompt":"a","completion":"b","other":"c"})");
  EXPECT_THAT(read("a.jsonl"), ElementsAre("a|b"));
  const std::filesystem::path stored = cached().at(0);
  const auto written = last_write_time(stored);
  EXPECT_THAT(read("a.jsonl"), ElementsAre("a|b"));
  EXPECT_TRUE(last_write_time(stored) == written);

  resize_file(stored, file_size(stored) - 8);
  EXPECT_THAT(read("a.jsonl"), ElementsAre("a|b"));
  EXPECT_THAT(read("a.jsonl", {{"completion", "other"}}), ElementsAre("a|c"));
  DataRequest request = asking("a.jsonl", 2);
  request.needs_train = false;
  request.end_token = [] { return 9; };
  EXPECT_THAT(rows_of(*open_next_tokens(request), Split::test)[0].labels, ElementsAre('b', 9));

  // An edit that keeps the size and the date. File times are a few milliseconds coarse.
  const auto date = std::filesystem::last_write_time(path);
  std::this_thread::sleep_for(std::chrono::milliseconds(20));
  file("a.jsonl", R"({"prompt":"x","completion":"y","other":"c"})");
  std::filesystem::last_write_time(path, date);
  EXPECT_THAT(read("a.jsonl"), ElementsAre("x|y"));
}

TEST_F(RecordExamples, JobsShareOneFileOfTheCacheAndABadOneLeavesNone) {
  EXPECT_THAT(refusal("a.jsonl", completions(9000) + "{}"), HasSubstr("line 9001"));
  EXPECT_THAT(cached(), testing::IsEmpty());
  file("a.jsonl", completions(9000));
  std::vector<std::future<Names>> jobs(3);
  for (auto& job : jobs) job = std::async(std::launch::async, [&] { return read("a.jsonl"); });
  for (auto& job : jobs) {
    const Names records = job.get();
    ASSERT_EQ(records.size(), 9000);
    for (int i = 0; i < 9000; i += 97) EXPECT_TRUE(records[i].starts_with(fmt::format("q{}:|", i)));
  }
  EXPECT_EQ(cached().size(), 1);
}

}  // namespace
}  // namespace weft::test
