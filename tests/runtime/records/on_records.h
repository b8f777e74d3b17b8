// A fixture for records. They are read as bytes, so a test can write down what each row must hold.
#pragma once

#include <cstdlib>

#include "layouts/messages.h"
#include "tests/models/runs.h"
#include "tests/runtime/data/reading.h"

namespace weft::test {

using Rows = std::vector<ExampleValues>;

class OnRecords : public Runs {
 protected:
  OnRecords() { setenv("WEFT_CACHE_DIR", (scratch / "cache").c_str(), /*overwrite=*/1); }

  std::string file(std::string_view name, std::string_view content) const {
    write_file(scratch / name, content);
    return scratch / name;
  }

  DataRequest asking(std::string_view name, int context = 64) const {
    return {.path = scratch / name, .sizes = Sizes({{"vocab", 256}, {"context", context}})};
  }

  static Rows rows_of(const Dataset& data, Split split, int64_t epoch = 0) {
    Rows rows;
    const DataInfo info = data.info();
    for (int64_t i = 0; i < (split == Split::train ? info.train_examples : info.test_examples); ++i)
      rows.push_back(example_of(data, split, i, epoch));
    return rows;
  }

  // Each record of the rows as "prompt|completion". The byte 0 is EOS.
  static Names records_in(const Rows& rows) {
    Names records;
    for (const ExampleValues& row : rows) {
      for (size_t i = 0; i < row.tokens.size(); ++i) {
        if (row.positions[i] == 0 && row.tokens[i] == 0) break;  // Padding.
        if (row.positions[i] == 0) records.emplace_back();
        records.back() += static_cast<char>(row.tokens[i]);
        if (row.labels[i] >= 0 && (row.positions[i] == 0 || row.labels[i - 1] < 0))
          records.back() += '|';
      }
    }
    return records;
  }

  // All records of a file or a folder's test split, in their order.
  Names read(std::string_view name, const std::map<std::string, std::string>& fields = {}) const {
    DataRequest request = asking(name);
    request.needs_train = false;
    request.fields = fields;
    return records_in(rows_of(*open_next_tokens(request), Split::test));
  }

  std::string refusal(std::string_view name, std::string_view content) const {
    file(name, content);
    return error_of([&] { read(name); });
  }

  // Small letters and the line end have their bytes as ids, and a turn starts with the id 1.
  static Json chatml_tokenizer(int end_of_turn) {
    Json vocabulary = {{"Ċ", '\n'}};
    for (char c = 'a'; c <= 'z'; ++c) vocabulary[std::string(1, c)] = c;
    return {{"added_tokens",
             {{{"id", 1}, {"content", "<|im_start|>"}, {"special", true}},
              {{"id", end_of_turn}, {"content", "<|im_end|>"}, {"special", true}}}},
            {"pre_tokenizer", {{"type", "ByteLevel"}, {"add_prefix_space", false}}},
            {"model", {{"type", "BPE"}, {"vocab", vocabulary}, {"merges", Json::array()}}}};
  }

  // JSON Lines of records that all differ, and have many lengths.
  static std::string completions(int count, std::string_view tag = "q") {
    std::string lines;
    for (int i = 0; i < count; ++i) {
      lines += Json({{"prompt", fmt::format("{}{}:", tag, i)},
                     {"completion", std::string(1 + i * i % 11, static_cast<char>('a' + i % 26))}})
                   .dump() +
               "\n";
    }
    return lines;
  }
};

}  // namespace weft::test
