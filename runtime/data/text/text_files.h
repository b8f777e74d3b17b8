// Chooses the texts or token files that a path stands for, and gives each its split.
#pragma once

#include <filesystem>
#include <map>
#include <vector>

#include "runtime/data/passed_over.h"
#include "runtime/data/split_names.h"
#include "runtime/files/format.h"

namespace weft {

inline constexpr size_t kMaxTextFiles = 2'000'000;  // In one folder and those below it.

struct TextFile {
  std::filesystem::path path;
  Format format = Format::text;  // Or one of tokens, or of records.
  Role role = Role::unknown;
  bool has_carriage_returns = false;
  bool is_title = false;  // Its name has a word such as "train", but is taken to name no split.
};

struct TextFiles {
  // In the order of their names. There are files of an unknown role only if none is for training.
  std::map<Role, std::vector<TextFile>> by_role;
  PassedOver passed_over;
};

struct TextSearch {
  bool has_token_type = false;  // Then a file of no known format is raw tokens.
  bool only_texts = false;      // Token files are passed over.
  bool as_in_0_1 = false;       // Chooses as that version did, for the runs that it began.
};

// Refuses a path with nothing to read. Naming a file of training tokens brings the test tokens that
// lie beside it.
TextFiles find_text_files(const std::filesystem::path& path, const TextSearch& search);

struct SplitFiles {
  std::vector<TextFile> train;
  std::vector<TextFile> test;  // Without any, the caller takes a part of the others.
  Names notes;                 // Which files are in which split, and which are passed over.
};

// The test split is the validation files, or else the test files. `root` is the data's path. Unless
// it `needs_train`, there are training files only where there are no others.
SplitFiles split_files(TextFiles files, const std::filesystem::path& root, bool needs_train);

std::vector<std::filesystem::path> paths_of(const std::vector<TextFile>& files);

// Sentences on those of the texts whose lines end in CR, and those whose names are taken as titles.
Names notes_on_texts(const std::vector<TextFile>& files, const std::filesystem::path& root);

}  // namespace weft
