// The reader of each format of images. Their files have been recognized already.
#pragma once

#include <filesystem>

#include "runtime/data/images/image_table.h"

namespace weft {

std::unique_ptr<ImageTable> read_idx(const std::filesystem::path& images,
                                     const std::filesystem::path& labels, const TableHints& hints);

// `path` is a folder with data.mdb, or such a file. Nothing is written or locked.
std::unique_ptr<ImageTable> read_lmdb(const std::filesystem::path& path, const TableHints& hints);

std::unique_ptr<ImageTable> read_cifar(const std::vector<std::filesystem::path>& files,
                                       const TableHints& hints);

// These two give null for images without labels, like Kaggle's test.csv or Tiny ImageNet's val/.
std::unique_ptr<ImageTable> read_csv(const std::filesystem::path& path, const TableHints& hints);
std::unique_ptr<ImageTable> read_class_folders(const std::filesystem::path& folder,
                                               const TableHints& hints);

// Empty for a picture that read_class_folders takes, and otherwise what the file is.
std::string why_no_picture(const std::filesystem::directory_entry& entry);

}  // namespace weft
