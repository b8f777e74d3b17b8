#include "runtime/data/records/mixture.h"

#include <cmath>
#include <numeric>

#include "layouts/messages.h"
#include "runtime/data/permutation.h"
#include "runtime/files/files.h"

namespace weft {
namespace {

int64_t sum_of(const std::vector<int64_t>& counts) {
  return std::accumulate(counts.begin(), counts.end(), int64_t{0});
}

// Spreads `counts` items of each part evenly over one sequence. Gives the part at `place`, and how
// many of that part's items come before it.
std::pair<size_t, int64_t> interleaved(const std::vector<int64_t>& counts, int64_t place) {
  int64_t left = sum_of(counts);
  for (size_t part = 0;; left -= counts[part++]) {
    // Of the first n places that the earlier parts left, this one takes n * count / left.
    const auto taken = [&](int64_t n) {
      return static_cast<int64_t>(static_cast<__int128>(n) * counts[part] / left);
    };
    if (taken(place + 1) > taken(place)) return {part, taken(place)};
    place -= taken(place);
  }
}

class Mixture final : public Dataset {
 public:
  Mixture(std::vector<MixturePart> parts, const DataRequest& request)
      : parts_(std::move(parts)), seed_(request.seed), shuffles_(request.shuffles) {
    double all_weights = 0;
    for (const MixturePart& part : parts_) {
      const DataInfo own = part.data->info();
      sizes_.push_back(request.needs_train ? own.train_examples : 0);
      test_counts_.push_back(own.test_examples);
      all_weights += part.weight;
    }
    for (size_t i = 0; i < parts_.size(); ++i) {
      const double count = parts_[i].weight / all_weights * static_cast<double>(sum_of(sizes_));
      train_counts_.push_back(sizes_[i] == 0 ? 0 : std::max<int64_t>(std::llround(count), 1));
    }
    info_.train_examples = sum_of(train_counts_);
    info_.test_examples = sum_of(test_counts_);
    info_.format = "a mixture";
    info_.pads_with_zeros = true;
    for (size_t i = 0; i < parts_.size(); ++i) take_info_of(i);
  }

  DataInfo info() const override { return info_; }

  void read(Split split, int64_t index, int64_t epoch, const Example& example) const override {
    const auto [part, number] =
        interleaved(split == Split::train ? train_counts_ : test_counts_, index);
    const Dataset& data = *parts_[part].data;
    if (split == Split::test) return data.read(split, number, epoch, example);
    const int64_t drawn = epoch * train_counts_[part] + number;
    const int64_t pass = drawn / sizes_[part];
    const int64_t place = drawn % sizes_[part];
    // The loader shuffles only within an epoch, which may cover just a piece of this part.
    const Permutation shuffled(kernels::random_bits(key_for(seed_, SeedUse::mixture, pass), part),
                               sizes_[part]);
    data.read(split, shuffles_ ? shuffled(place) : place, pass, example);
  }

 private:
  void take_info_of(size_t i) {
    const DataInfo own = parts_[i].data->info();
    std::string note =
        fmt::format("{} is {}, with {} training and {} test examples.", parts_[i].name, own.format,
                    format_count(sizes_[i]), format_count(test_counts_[i]));
    if (sizes_[i] > 0) {
      const auto count = static_cast<double>(train_counts_[i]);
      note += fmt::format(" It makes {:.3g}% of an epoch, which passes over it {:.3g} times.",
                          100 * count / static_cast<double>(info_.train_examples),
                          count / static_cast<double>(sizes_[i]));
    }
    info_.notes.push_back(note);
    for (const std::string& more : own.notes) info_.notes.push_back("  " + more);
    info_.fields = own.fields;
    for (const auto& [field, length] : own.longest)
      info_.longest[field] = std::max(info_.longest[field], length);
    info_.saved.insert(own.saved.begin(), own.saved.end());
    info_.skips_labels = info_.skips_labels || own.skips_labels;
    info_.fingerprint = hash_bytes(
        fmt::format("{} {} {}", own.fingerprint, sizes_[i], train_counts_[i]), info_.fingerprint);
  }

  std::vector<MixturePart> parts_;
  uint64_t seed_;
  bool shuffles_;
  std::vector<int64_t> sizes_;         // The training examples that each part has.
  std::vector<int64_t> train_counts_;  // Those that it gives to an epoch.
  std::vector<int64_t> test_counts_;
  DataInfo info_;
};

}  // namespace

std::unique_ptr<Dataset> mix(std::vector<MixturePart> parts, const DataRequest& request) {
  return std::make_unique<Mixture>(std::move(parts), request);
}

}  // namespace weft
