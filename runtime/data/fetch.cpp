#include "runtime/data/fetch.h"

#include <algorithm>
#include <cstdlib>
#include <sstream>
#include <utility>

#include "layouts/messages.h"
#include "runtime/files/cache_lock.h"
#include "runtime/files/download.h"
#include "runtime/files/files.h"
#include "runtime/files/format.h"
#include "runtime/files/sha256.h"

namespace weft {
namespace {

namespace fs = std::filesystem;

std::string variable(const char* name) {
  const char* value = std::getenv(name);
  return value == nullptr ? "" : value;
}

// Why the file is not the expected one, or nothing.
std::string fault_of(const fs::path& path, const RemoteFile& expected) {
  Sha256 hash;
  try {
    if (const Recognized other = recognize_signature(read_head(path));
        other.format != Format::unknown) {
      return "the file is " + describe(other);
    }
    InputStream stream(path);
    std::string chunk(1 << 16, '\0');
    for (int64_t total = 0, got = 1; got > 0 && total <= expected.bytes; total += got) {
      got = stream.read(chunk.data(), std::ssize(chunk));
      hash.add(std::string_view(chunk).substr(0, got));
    }
  } catch (const InputError&) {
    return "the file is damaged or cut short";
  }
  const std::string hex = hash.finish();
  return hex == expected.sha256
             ? ""
             : fmt::format("the checksum is wrong: SHA-256 {:.12}... instead of {:.12}...", hex,
                           expected.sha256);
}

bool has(const fs::path& folder, const RemoteFile& file, bool verify) {
  std::error_code missing;
  return fs::exists(folder / file.name, missing) &&
         (!verify || fault_of(folder / file.name, file).empty());
}

bool has_all(const fs::path& folder, const RemoteDataset& dataset, bool verify) {
  return !folder.empty() &&
         std::all_of(dataset.files.begin(), dataset.files.end(),
                     [&](const RemoteFile& file) { return has(folder, file, verify); });
}

// A mirror that delivers moves to the front, so a dead one is waited for only once.
void fetch_file(const RemoteFile& file, const fs::path& folder, std::vector<std::string>& mirrors,
                int patience) {
  std::string faults;
  for (auto mirror = mirrors.begin(); mirror != mirrors.end(); ++mirror) {
    const std::string url = *mirror + file.name;
    AtomicFile out(folder / file.name);
    std::string fault = download(url, out, file.bytes + file.bytes / 100 + 65536, patience);
    if (fault.empty()) fault = fault_of(out.temporary_path(), file);
    if (fault.empty()) {
      out.commit();
      fmt::print(stderr, "  {}: {}\n", url, format_bytes(out.size()));
      std::rotate(mirrors.begin(), mirror, mirror + 1);
      return;
    }
    faults += fmt::format("\n  {}: {}", url, fault);
  }
  fail(
      "cannot download {}:{}\nName another mirror in WEFT_DATA_MIRRORS, or get the files in "
      "another way and give their folder as --data",
      file.name, faults);
}

}  // namespace

const std::vector<RemoteDataset>& remote_datasets() {
  static const std::vector<RemoteDataset> kKnown = {
      {"mnist",
       "MNIST is by Yann LeCun, Corinna Cortes and Christopher Burges (CC BY-SA 3.0).",
       {"https://ossci-datasets.s3.amazonaws.com/mnist/",
        "https://storage.googleapis.com/cvdf-datasets/mnist/"},
       {{"train-labels-idx1-ubyte.gz", 60008,
         "65a50cbbf4e906d70832878ad85ccda5333a97f0f4c3dd2ef09a8a9eef7101c5"},
        {"train-images-idx3-ubyte.gz", 47040016,
         "ba891046e6505d7aadcbbe25680a0738ad16aec93bde7f9b65e87a2fc25776db"},
        {"t10k-labels-idx1-ubyte.gz", 10008,
         "ff7bcfd416de33731a308c3f266cc351222c34898ecbeaf847f06e48f7ec33f2"},
        {"t10k-images-idx3-ubyte.gz", 7840016,
         "0fa7898d509279e482958e8ce81c8e77db3f2f8254e26661ceb7762c4d494ce7"}}},
      {"fashion-mnist",
       "Fashion-MNIST is by Zalando Research (MIT licence).",
       {"https://storage.googleapis.com/tensorflow/tf-keras-datasets/",
        "http://fashion-mnist.s3-website.eu-central-1.amazonaws.com/"},
       {{"train-labels-idx1-ubyte.gz", 60008,
         "bad3541b69d912435c50bb6ba87bec294ff4f6a2e1246121d8633921760443d9"},
        {"train-images-idx3-ubyte.gz", 47040016,
         "c59f468a2f672dc815687fe0f83887768d799fd8a3f3276145d20f83aa44d888"},
        {"t10k-labels-idx1-ubyte.gz", 10008,
         "0402a96d92fd2663957122ceb108a494c5af83dab82d92729df917d7dec38c34"},
        {"t10k-images-idx3-ubyte.gz", 7840016,
         "5b4141f0afbad91edebe8549f8fcffe087ea10ca49f1dbef5c9a5cd8815ce37b"}},
       "/usr/share/datasets/fashion-mnist"}};
  return kKnown;
}

const RemoteDataset* find_remote_dataset(std::string_view name) {
  for (const RemoteDataset& dataset : remote_datasets()) {
    if (dataset.name == name) return &dataset;
  }
  return nullptr;
}

FetchOptions fetch_options_from_environment() {
  FetchOptions options;
  if (!variable("HOME").empty()) options.cache = fs::path(variable("HOME")) / ".cache/weft";
  if (!variable("XDG_CACHE_HOME").empty())
    options.cache = fs::path(variable("XDG_CACHE_HOME")) / "weft";
  if (!variable("WEFT_CACHE_DIR").empty()) options.cache = variable("WEFT_CACHE_DIR");
  std::string list = variable("WEFT_DATA_MIRRORS");
  std::replace(list.begin(), list.end(), ',', ' ');
  std::istringstream words(list);
  for (std::string mirror; words >> mirror;) options.mirrors.push_back(mirror);
  return options;
}

fs::path fetch_dataset(const RemoteDataset& dataset, const FetchOptions& options) {
  if (options.mirrors.empty() && has_all(dataset.packaged, dataset, options.verify))
    return dataset.packaged;
  if (options.cache.empty())
    refuse("there is no folder to download {} into. Set WEFT_CACHE_DIR", dataset.name);
  fs::path folder = options.cache / dataset.name;
  if (has_all(folder, dataset, options.verify)) return folder;

  std::vector<std::string> mirrors =
      options.mirrors.empty() ? dataset.mirrors : std::vector<std::string>();
  for (const std::string& mirror : options.mirrors) {
    const std::string base = mirror.ends_with('/') ? mirror : mirror + "/";
    mirrors.insert(mirrors.end(), {base + dataset.name + "/", base});
  }
  const Descriptor lock = lock_cache_folder(folder, "downloads");
  bool announced = false;
  for (const RemoteFile& file : dataset.files) {
    if (has(folder, file, options.verify)) continue;
    if (!std::exchange(announced, true))
      fmt::print(stderr, "Downloading {} into {}\n{}\n", dataset.name, folder.string(),
                 dataset.credit);
    fetch_file(file, folder, mirrors, options.patience_seconds);
  }
  return folder;
}

}  // namespace weft
