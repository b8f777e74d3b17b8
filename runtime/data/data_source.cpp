#include <algorithm>
#include <iomanip>
#include <sstream>

#include "layouts/messages.h"
#include "runtime/data/loader.h"

namespace weft {
namespace {

template <class Info, class Visit>
void for_each_field(Info& info, Visit visit) {
  visit(info.format), visit(info.train_examples), visit(info.test_examples);
  visit(info.image.rows), visit(info.image.cols), visit(info.image.channels);
  visit(info.classes), visit(info.class_names), visit(info.context);
  visit(info.targets_per_example), visit(info.fingerprint), visit(info.dark_background);
  visit(info.figure_share), visit(info.notes);
}

struct Pack {
  std::ostream& out;
  template <class Number>
  void operator()(Number number) const {
    out << number << ' ';
  }
  void operator()(const std::string& text) const { out << std::quoted(text); }
  void operator()(const std::vector<std::string>& texts) const {
    (*this)(texts.size());
    std::for_each(texts.begin(), texts.end(), *this);
  }
};

struct Unpack {
  std::istream& in;
  template <class Number>
  void operator()(Number& number) const {
    in >> number;
  }
  void operator()(std::string& text) const { in >> std::quoted(text); }
  void operator()(std::vector<std::string>& texts) const {
    size_t count = 0;
    in >> count;
    texts.resize(count);
    std::for_each(texts.begin(), texts.end(), *this);
  }
};

}  // namespace

DataSource::DataSource(Cluster& cluster, const DataRequest& request) : cluster_(cluster) {
  std::ostringstream mine;
  mine.precision(17);
  cluster.together([&] {
    if (cluster.local_rank() != 0) return;
    dataset_ = open_dataset(request);
    for_each_field(dataset_->info(), Pack{mine});
  });
  const std::vector<std::string> all = cluster.all_gather(mine.str());
  std::istringstream of_node(all[cluster.rank() - cluster.local_rank()]);
  for_each_field(info_, Unpack{of_node});
  cluster.require_same(
      "data",
      fmt::format("{} training and {} test examples of {} with fingerprint {:016x}",
                  info_.train_examples, info_.test_examples, info_.format, info_.fingerprint));
}

}  // namespace weft
