// Decides from their names which of a folder's texts or token files are for training and testing.
#pragma once

#include "runtime/data/text/text_files.h"

namespace weft {

// What the shards and splits of one corpus have in common: "wiki" for wiki_train_part2.txt.
std::string corpus_of(std::string_view name);

// Whether a name is a split's word and nothing else but numbers: "val", "train_00".
bool names_only_a_split(std::string_view name);

// Sets the roles of files below `root`. A folder such as train/ decides for all that is in it.
void assign_roles(std::vector<TextFile>& files, const std::filesystem::path& root);

// Adds them to `sorted`. Where some are named for training, those without a role are passed over.
void sort_by_role(std::vector<TextFile> files, TextFiles& sorted);

}  // namespace weft
