// Runs the weft command as a user would, and reads what it leaves.
#pragma once

#include <gmock/gmock.h>

#include <nlohmann/json.hpp>
#include <string>
#include <vector>

#include "tests/support/gpus.h"
#include "tests/support/ranks.h"

namespace weft::test {

using Json = nlohmann::json;

// The program, quoted, with a space after it.
std::string weft();
// The output of a command that must succeed.
std::string output_of(const std::string& command);

struct Trained {
  std::vector<double> losses;
  Json summary;
  std::string folder;  // Quoted.
};

// A fixture with a folder of its own, some images and a text.
class Runs : public testing::Test {
 protected:
  Runs();
  // `command` is a whole train command, but for its --out.
  Trained train(const std::string& command);
  static void expect_same(const Trained& actual, const Trained& expected, double tolerance = 2e-5);
  // Status 2, and each of `words` just once.
  static void expect_refusal(const std::string& command, const std::vector<std::string>& words);

  ScratchFolder scratch;
  std::string images;  // Options that name 41 training and 10 test images of 20 by 18.
  std::string text;    // Options that name a text, and sizes for a tiny transformer.

 private:
  int runs_ = 0;
};

}  // namespace weft::test
