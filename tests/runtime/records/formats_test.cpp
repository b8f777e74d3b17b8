// Every format of records, as people save it, and each way in which it is damaged.
#include <iomanip>
#include <random>
#include <sstream>

#include "runtime/data/records/duckdb.h"
#include "runtime/data/records/record_reader.h"
#include "tests/runtime/records/on_records.h"

namespace weft::test {
namespace {

using testing::AllOf;
using testing::ElementsAre;
using testing::HasSubstr;

class RecordFormats : public OnRecords {
 protected:
  const Names expected = {"Hi, you:| \"so\"; café", "two\nlines|x\ty"};
  const std::string first = R"({"prompt": "Hi, you:", "completion": " \"so\"; café"})";
  const std::string second = R"({"prompt": "two\nlines", "completion": "x\ty"})";
  const std::string clean = first + "\n" + second + "\n";

  std::string through(const std::string& command, const std::string& content) const {
    return output_of(command + " <" + quote(file("input", content)));
  }
};

TEST_F(RecordFormats, JsonAsPeopleSaveIt) {
  const std::string mark = "\xEF\xBB\xBF";
  const std::pair<const char*, std::string> cases[] = {
      {"clean.jsonl", clean},
      {"lines.json", clean},
      {"lines.txt", clean},
      {"windows.jsonl", mark + first + "\r\n\r\n" + second},
      {"joined.jsonl", mark + first + "\n" + mark + second + "\r"},
      {"array.json", "[" + first + "," + second + "]"},
      {"indented.json", Json::parse("[" + first + "," + second + "]").dump(2, ' ', true)},
      {"utf16.jsonl", through("iconv -f UTF-8 -t UTF-16", clean)},
      {"a.jsonl.gz", gzip(first + "\n") + gzip(second)},
      {"a.jsonl.zst", through("zstd", first + "\n") + through("zstd --long=31", second)},
      {"extra.jsonl",
       R"({"id": NaN, "text": null, "Prompt": "Hi, you:", "response": " \"so\"; café"})"
       "\n"
       R"({"a": [{"}": -Infinity}], "prompt": "two\nlines", "response": null, "completion": "x\ty"})"}};
  for (const auto& [name, content] : cases) {
    file(name, content);
    EXPECT_EQ(read(name), expected) << name;
  }
}

TEST_F(RecordFormats, TablesAsPeopleSaveThem) {
  const auto table = [](std::string_view header, std::string_view separator, std::string_view end) {
    return fmt::format("{0}{2}\"Hi, you:\"{1}\" \"\"so\"\"; café\"{2}\"two\nlines\"{1}\"x\ty\"{2}",
                       header, separator, end);
  };
  const std::string csv = table("prompt,completion", ",", "\n");
  const std::pair<const char*, std::string> cases[] = {
      {"clean.csv", csv},
      {"excel.csv", "\xEF\xBB\xBFsep=;\r\n" + table("Prompt;Completion;", ";", ";\r\n;;\r\n")},
      {"titled.csv", "Export of 2024,\n\n" + csv.substr(0, csv.size() - 1)},
      {"spaced.csv", table("prompt, completion", ", ", "\n")},
      {"converted.csv", through("sed 's/$/\\r/'", csv)},
      {"a.tsv", table("\"prompt\"\t\"response\"", "\t", "\n")},
      {"unicode.txt",
       through("iconv -f UTF-8 -t UTF-16", table("prompt\tcompletion", "\t", "\r\n"))},
      {"a.csv.zst", through("zstd", csv)}};
  for (const auto& [name, content] : cases) {
    file(name, content);
    EXPECT_EQ(read(name), expected) << name;
  }
  file("raw.tsv", "\tq\ta\n0\t\"No\" he said\t5\" disk \n\tq\ta\n1\tit's\t\"open\n");
  EXPECT_THAT(read("raw.tsv", {{"prompt", "q"}, {"completion", "a"}}),
              ElementsAre("\"No\" he said|5\" disk ", "it's|\"open"));
}

// The cells are long enough to lie across the pieces in which a file is read.
TEST_F(RecordFormats, AnyTextSurvivesEachFormat) {
  std::mt19937 random(1);
  const Names pieces = {"\"", ",", ";", "\t", "\n", " ", "\\", "{", "]", "é", "NaN", "a", "'"};
  Names texts(300);
  std::string lines, csv = "text\n", tsv = "id\ttext\n";
  for (std::string& cell : texts) {
    for (size_t length = 1 + random() % 900; cell.size() < length;)
      cell += pieces[random() % pieces.size()];
    cell += 'z';
    std::ostringstream quoted;
    quoted << std::quoted(cell, '"', '"');
    lines += Json({{"text", cell}}).dump() + "\n";
    csv += quoted.str() + "\n";
    tsv += "7\t" + quoted.str() + "\n";
  }
  for (const TextFile& saved : {TextFile{file("a.jsonl", lines), Format::json_records},
                                {file("a.zst", through("zstd", lines)), Format::json_records},
                                {file("a.csv", csv), Format::csv},
                                {file("a.tsv", tsv), Format::csv}}) {
    Names found;
    const auto reader = read_records(saved, {{"text"}});
    while (const auto record = reader->next()) found.push_back(record->fields.at("text"));
    EXPECT_TRUE(found == texts) << saved.path;
  }
}

TEST_F(RecordFormats, ABadRecordIsNamedWithItsLine) {
  const std::string header = "prompt,completion\n\"a\nb\",c\n";
  const std::tuple<const char*, std::string, const char*> cases[] = {
      {"a.jsonl", clean + "\n{\"prompt\": \"a\"\n" + clean, "line 4: the record is not valid JSON"},
      {"a.jsonl", clean + "{\"prompt\": \"a\n" + clean, "line 3: the record is not valid JSON"},
      {"a.jsonl", clean + "{\"prompt\": \"caf\xE9\"}", "line 3: the record is not valid JSON"},
      {"a.jsonl", first + "\r\n\r\n\"text\"\r\n", "line 3: a record must be a JSON object"},
      {"a.jsonl", clean + R"({"prompt": "a"})", "line 3: the record has no field 'completion'"},
      {"a.jsonl", clean + R"({"prompt": 5, "completion": ""})",
       "line 3: the field 'prompt' is a number"},
      {"a.jsonl", R"({"text": null})", "line 1: the field 'text' is null"},
      {"a.jsonl", "{\"a\":" + std::string(70, '['), "line 1: the record is nested more than 64"},
      {"a.json", "[\n" + first + ",\n", "line 3: the file is cut short"},
      {"a.jsonl", R"({"id": 1, "body": "a"})", "line 1: a record needs the field text, or"},
      {"a.jsonl", R"({"source": "a", "target": "b"})", "line 1: records of source and target"},
      {"a.csv", "text,label\nfine,3\n", "line 2: records of text and label"},
      {"a.csv", header + "d,e,f\n", "line 4: the row has 3 cells, and the header has 2"},
      {"a.csv", header + "d\n", "line 4: the row has 1 cell"},
      {"a.csv", header + "d,\"e\n", "line 4: a quote is never closed"},
      {"a.csv", header + "\"d\"e,f\n", "line 4: a cell goes on after its closing quote"},
      {"a.csv", "type,body\ntext,a\ntext,b\n", "line 2: a record needs the field text"},
      {"a.csv", "text,text\na,b\n", "line 1: two columns are called 'text'"}};
  for (const auto& [name, content, words] : cases)
    EXPECT_THAT(refusal(name, content), HasSubstr(fmt::format("{}, {}", name, words)));
  EXPECT_THAT(refusal("a.csv", "prompt,completion\n"), HasSubstr("a.csv holds no records"));
  const std::string packed = through("zstd", completions(20'000));
  EXPECT_THAT(refusal("a.jsonl.zst", packed.substr(0, packed.size() - 9)),
              HasSubstr("a.jsonl.zst is cut short"));
  EXPECT_THAT(
      refusal("a.jsonl", "{\"text\": \"" + std::string(kMaxTextRecordBytes + (1 << 17), 'a')),
      HasSubstr("line 1: the record is longer than the limit of 64 MiB"));
}

// tests/reference/make_records.py wrote the two files with pyarrow.
TEST_F(RecordFormats, ParquetGivesWhatJsonLinesDoes) {
  if (!find_duckdb())
    GTEST_SKIP() << "Parquet needs duckdb, which launch/setup gets from conda-forge";
  const std::string stored = read_file(source_path("tests/reference/records/completions.parquet"));
  file("it's [1]*.parquet", stored);
  EXPECT_EQ(read("it's [1]*.parquet"), expected);

  const auto chats =
      read_records({source_path("tests/reference/records/chats.parquet"), Format::parquet},
                   {{"messages"}, true});
  EXPECT_EQ(chats->next()->fields, Json::parse(R"({"messages": [{"role": "user", "content": "Hi\n"},
                                                   {"role": "assistant", "content": "café"}]})"));
  EXPECT_EQ(chats->next()->line, 2);
  EXPECT_FALSE(chats->next());

  EXPECT_THAT(error_of([&] {
                read("it's [1]*.parquet", {{"text", "note"}});
              }),
              HasSubstr(".parquet, row 2: the field 'note' is null"));
  EXPECT_THAT(refusal("cut.parquet", stored.substr(0, stored.size() / 2)),
              HasSubstr("cut.parquet cannot be read as Parquet"));
  EXPECT_THAT(refusal("a.parquet.gz", gzip(stored)), HasSubstr("unpack it first"));
}

TEST_F(RecordFormats, ParquetWithoutDuckDbSaysWhatToInstall) {
  const std::string program = scratch / "far/from/bin/weft";
  std::filesystem::create_directories(scratch / "far/from/bin");
  std::filesystem::copy_file(build_path("bin/weft"), program);
  expect_refusal(
      fmt::format("PATH=/nowhere {} train --model gpt-mini --device cpu --data {}", quote(program),
                  quote(source_path("tests/reference/records/completions.parquet"))),
      {"needs the duckdb program"});
}

TEST_F(RecordFormats, FoldersHaveSplitsAndShards) {
  const auto one = [](const char* prompt) {
    return fmt::format(R"({{"prompt":"{}","completion":"."}})", prompt);
  };
  file("set/README.md", "# A data set");
  file("set/notes.txt", "Some words on where these records have come from, longer than they are.");
  file("set/dataset_infos.json", R"({"default": {}})");
  file("set/data/train-00000-of-00002.jsonl", one("a"));
  file("set/data/train-00000-of-00002.csv", "prompt,completion\na,.\n");
  file("set/data/train-00001-of-00002.jsonl.gz", gzip(one("b")));
  file("set/data/validation-00000-of-00001.jsonl", one("c"));
  file("set/data/test-00000-of-00001.jsonl", one("d"));
  file("set/data/sizes.csv", "split,rows\ntrain,2\n");
  const auto data = open_next_tokens(asking("set"));
  EXPECT_THAT(records_in(rows_of(*data, Split::train)), ElementsAre("a|.", "b|."));
  EXPECT_THAT(records_in(rows_of(*data, Split::test)), ElementsAre("c|."));
  EXPECT_THAT(join(data->info().notes, "\n"),
              AllOf(HasSubstr("notes.txt: beside the records"), HasSubstr(".csv: another form"),
                    HasSubstr("sizes.csv: without the fields"),
                    HasSubstr("1.jsonl: testing uses the validation")));
  EXPECT_THAT(read("set/data/train-00000-of-00002.jsonl"), ElementsAre("c|."));
  EXPECT_THAT(read("set/data/test-00000-of-00001.jsonl"), ElementsAre("d|."));

  file("set/data/train-00002.jsonl", "version https://git-lfs");
  EXPECT_THAT(error_of([&] { read("set"); }),
              HasSubstr("train-00002.jsonl should hold records, but is a Git LFS"));

  file("repository/a.jsonl", one("a"));
  for (const char* name : {"repository/make.py", "repository/CHANGES.md"})
    file(name, std::string(99, 'a'));
  EXPECT_THAT(read("repository"), ElementsAre("a|."));
}

TEST_F(RecordFormats, ACorpusComesBeforeTheRecordsBesideIt) {
  const std::string index = "text,page\nchapter,1\n";
  file("indexed/book.txt", std::string(2000, 'a'));
  file("indexed/index.csv", index);
  file("below/books/a.txt", std::string(2000, 'a'));
  file("below/index.csv", index);
  file("converted/corpus.txt", std::string(20'000, 'a'));
  file("converted/train.jsonl", completions(3000));
  for (const char* folder : {"indexed", "below", "converted"})
    EXPECT_EQ(open_next_tokens(asking(folder))->info().format, "text as bytes") << folder;

  std::string tokens;
  for (int i = 0; i < 2000; ++i) tokens += {static_cast<char>(i * 7), '\0'};
  file("raw/shard.dat", tokens);
  file("raw/meta.json", R"({"vocab": 256})");
  DataRequest request = asking("raw");
  request.token_type = "uint16";
  EXPECT_THAT(open_next_tokens(request)->info().format, HasSubstr("tokens"));
}

}  // namespace
}  // namespace weft::test
