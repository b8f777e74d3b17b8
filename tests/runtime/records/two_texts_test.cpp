// Records with a class or a target, and text with spans hidden.
#include "tests/runtime/records/on_records.h"

namespace weft::test {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using Integers = std::map<std::string, std::vector<int32_t>>;

class TwoTextRecords : public OnRecords {
 protected:
  static Integers read_fields(const Dataset& data, const std::map<std::string, int64_t>& sizes,
                              int64_t index, int64_t epoch = 0, Split split = Split::train) {
    Integers values;
    Fields fields;
    std::vector<std::byte*> places;
    for (const auto& [name, size] : sizes) {
      fields.push_back({name, {{"position", size}}, DType::i32});
      values[name].resize(size);
      places.push_back(reinterpret_cast<std::byte*>(values[name].data()));
    }
    data.read(split, index, epoch, Example(fields, places));
    return values;
  }

  // Of a folder whose splits are these files of one format.
  std::unique_ptr<Dataset> labelled(const std::string& ending, std::string_view train,
                                    std::string_view test, const Names& former = {}) {
    const std::string folder = "set" + std::to_string(++folders_);
    file(folder + "/train." + ending, train);
    file(folder + "/test." + ending, test);
    DataRequest request = asking(folder);
    request.sizes = Sizes({{"vocab", 256}, {"context", 8}, {"classes", 0}});
    request.former.class_names = former;
    return open_labelled_texts(request);
  }

  static std::vector<int32_t> classes_in(const Dataset& data) {
    std::vector<int32_t> classes;
    for (int64_t i = 0; i < data.info().train_examples; ++i)
      classes.push_back(read_fields(data, {{"tokens", 8}, {"labels", 1}}, i).at("labels")[0]);
    return classes;
  }

 private:
  int folders_ = 0;
};

TEST_F(TwoTextRecords, NumbersAreClassesHoweverTheyAreWritten) {
  const auto data = labelled("csv", "text,label\na,2\nb,2.0\nc, 0\nd,10\n", "text,label\ne,1\n");
  EXPECT_THAT(classes_in(*data), ElementsAre(2, 2, 0, 10));
  EXPECT_EQ(data->info().sizes.at("classes"), 11);
}

TEST_F(TwoTextRecords, NamesAreSortedUnlessTheWeightsKnowThem) {
  const char* rows = "text,label\na,warm\nb,cool\nc,warm\n";
  EXPECT_THAT(classes_in(*labelled("csv", rows, rows)), ElementsAre(1, 0, 1));
  EXPECT_THAT(classes_in(*labelled("csv", rows, rows, {"warm", "dry", "cool"})),
              ElementsAre(0, 2, 0));
  const char* flags = R"({"text": "a", "label": true} {"text": "b", "label": "False"})";
  EXPECT_THAT(classes_in(*labelled("jsonl", flags, flags)), ElementsAre(1, 0));
}

TEST_F(TwoTextRecords, ALabelThatIsNoClassIsRefusedWithItsLine) {
  const auto refused = [&](const char* train, const char* test) {
    return error_of([&] { labelled("csv", train, test); });
  };
  const char* good = "text,label\na,warm\nb,cool\n";
  EXPECT_THAT(refused(good, "text,label\na,warm\nb,Cool\n"),
              HasSubstr("test.csv, line 3: the label is 'Cool', which the training data does not"));
  EXPECT_THAT(refused("text,label\na,0.5\n", good), HasSubstr("train.csv, line 2"));
  EXPECT_THAT(refused("text,label\na,warm\nb,\n", good), HasSubstr("train.csv, line 3"));
  EXPECT_THAT(refused("text,stars\na,1\n", good), HasSubstr("--fields text=NAME,label=NAME"));
}

TEST_F(TwoTextRecords, APairHasSegmentsAndIsCut) {
  const char* rows = "text,text_pair,label\nabcdefg,xy,0\n";
  const Integers row = read_fields(*labelled("csv", rows, rows),
                                   {{"tokens", 8}, {"segments", 8}, {"lengths", 1}}, 0);
  EXPECT_THAT(row.at("tokens"), ElementsAre(2, 'a', 'b', 'c', 3, 'x', 'y', 3));
  EXPECT_THAT(row.at("segments"), ElementsAre(0, 0, 0, 0, 0, 1, 1, 1));
  EXPECT_THAT(row.at("lengths"), ElementsAre(8));
}

TEST_F(TwoTextRecords, TheDecoderReadsItsStartAndThenTheTarget) {
  file("set/train.csv", "source,target\nabcdefg,xy\n");
  file("set/test.csv", "source,target\na,b\n");
  const Integers row = read_fields(*open_text_pairs(asking("set", 5)),
                                   {{"tokens", 5}, {"decoder_tokens", 5}, {"labels", 5}}, 0);
  EXPECT_THAT(row.at("tokens"), ElementsAre('a', 'b', 'c', 'd', 0));
  EXPECT_THAT(row.at("decoder_tokens"), ElementsAre(0, 'x', 'y', 0, 0));
  EXPECT_THAT(row.at("labels"), ElementsAre('x', 'y', 0, -1, -1));
}

TEST_F(TwoTextRecords, HiddenSpansGiveTheTextBack) {
  std::string letters;
  for (int i = 0; i < 3000; ++i) letters += static_cast<char>('a' + i * i % 23);
  file("letters.txt", letters);
  const auto data = open_text_pairs(asking("letters.txt", 91));
  // 100 tokens, of which 15 are hidden in 5 spans.
  const std::map<std::string, int64_t> sizes = {{"tokens", 91}, {"labels", 21}};
  for (int64_t index = 0; index < 20; ++index) {
    const Integers row = read_fields(*data, sizes, index);
    auto hidden = row.at("labels").begin();
    std::string restored;
    int32_t sentinel = 255;
    for (const int32_t token : std::span(row.at("tokens")).first(90)) {
      if (token != sentinel) {
        restored += static_cast<char>(token);
        continue;
      }
      ASSERT_EQ(*hidden++, sentinel--);
      while (*hidden != sentinel && *hidden != 0) restored += static_cast<char>(*hidden++);
    }
    EXPECT_EQ(sentinel, 250);
    EXPECT_EQ(restored, letters.substr(100 * index, 100));
    EXPECT_NE(read_fields(*data, sizes, index, 1), row);
  }
  EXPECT_EQ(read_fields(*data, sizes, 0, 0, Split::test),
            read_fields(*data, sizes, 0, 1, Split::test));
}

}  // namespace
}  // namespace weft::test
