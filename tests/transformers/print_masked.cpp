// Prints the masked test examples of a text, so that a peer can score the same ones. Each is a JSON
// line of its tokens, labels and weights.
//
//   print_masked TEXT TOKENIZER VOCAB CONTEXT
#include <fmt/ranges.h>

#include "runtime/data/file_reader.h"

int main(int argc, char** argv) {
  if (argc != 5) return 2;
  const auto data = weft::open_files({.path = argv[1],
                                      .objective = weft::Objective::masked_tokens,
                                      .classes = std::stoll(argv[3]),
                                      .context = std::stoll(argv[4]),
                                      .tokenizer = argv[2]});
  std::vector<int32_t> tokens(data->info().context);
  std::vector<int32_t> labels(tokens.size());
  std::vector<float> weights(tokens.size());
  for (int64_t i = 0; i < data->info().test_examples; ++i) {
    data->read(weft::Split::test, i, 0, {{}, tokens, labels, weights});
    fmt::print("[[{}], [{}], [{}]]\n", fmt::join(tokens, ","), fmt::join(labels, ","),
               fmt::join(weights, ","));
  }
}
