// What the name of a file or folder says about the split in it.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace weft {

// In the order in which they are preferred as test data.
enum class Role : uint8_t { test, validation, train, unknown };

// "MNIST_Train-0.csv.gz" gives mnist, train, 0, csv. "trainSet" gives train, set.
std::vector<std::string> words_of(std::string_view name);

// By the last word such as train, training, test, t10k or val.
Role role_of(std::string_view name);

// What the files of one data set have in common: the words of the name without those for the
// split, the kind of content and the format.
std::string family_of(std::string_view name);

}  // namespace weft
