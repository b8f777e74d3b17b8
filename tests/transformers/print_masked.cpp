// Prints the masked test examples of a text, so that a peer can score the same ones. Each is a JSON
// line of its tokens, labels and weights.
//
//   print_masked TEXT TOKENIZER VOCAB CONTEXT
#include <fmt/ranges.h>

#include "tests/runtime/data/reading.h"

int main(int argc, char** argv) {
  if (argc != 5) return 2;
  const auto data = weft::open_masked_text(
      {.path = argv[1],
       .tokenizer = argv[2],
       .sizes = weft::Sizes({{"vocab", std::stod(argv[3])}, {"context", std::stod(argv[4])}})});
  for (int64_t i = 0; i < data->info().test_examples; ++i) {
    const auto example = weft::test::example_of(*data, weft::Split::test, i);
    fmt::print("[[{}], [{}], [{}]]\n", fmt::join(example.tokens, ","),
               fmt::join(example.labels, ","), fmt::join(example.weights, ","));
  }
}
