// The exceptions that weft throws. A message says what is wrong, where, and what to do.
#pragma once

#include <stdexcept>

namespace weft {

// Something failed. A command ends with status 1.
class Error : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

// The options, the model or the files are wrong. A command ends with status 2.
class InputError : public Error {
 public:
  using Error::Error;
};

}  // namespace weft
