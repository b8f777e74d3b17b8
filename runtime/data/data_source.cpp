#include "runtime/data/data_source.h"

#include <algorithm>
#include <cstring>
#include <nlohmann/json.hpp>

#include "layouts/messages.h"
#include "layouts/status.h"
#include "runtime/files/file_errors.h"
#include "runtime/files/files.h"

namespace weft {

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(DataInfo, train_examples, test_examples, sizes, format, notes,
                                   class_names, fingerprint, saved, slow, pads_with_zeros,
                                   skips_labels, longest)

namespace {

// Every rank gets what its node's first rank has. MessagePack, unlike JSON, takes any bytes as
// text.
DataInfo from_first_of_node(Cluster& cluster, const DataInfo& mine) {
  const Names all = cluster.all_gather(bytes_of(nlohmann::json::to_msgpack(nlohmann::json(mine))));
  return nlohmann::json::from_msgpack(all[cluster.rank() - cluster.local_rank()]).get<DataInfo>();
}

// A task may call the dimensions what it likes, but not give the data's names another order.
void check_fields(const Fields& wanted, const Fields& given) {
  if (given.empty()) return;
  Names described;
  for (const Field& field : given)
    described.push_back(
        fmt::format("'{}' as {}{}", field.name, name_of(field.type), to_string(field.shape)));
  for (const Field& field : wanted) {
    const auto found = std::ranges::find(given, field.name, &Field::name);
    const bool agrees =
        found != given.end() && found->type == field.type &&
        found->shape.sizes() == field.shape.sizes() &&
        (found->shape == field.shape || !std::ranges::is_permutation(found->shape, field.shape));
    if (agrees) continue;
    refuse("the task wants the field '{}' as {}{}, but the data set gives {}", field.name,
           name_of(field.type), to_string(field.shape), join(described));
  }
}

}  // namespace

FieldParts::FieldParts(const Fields& whole, ExampleParts parts)
    : boxes(std::move(parts)), fields(whole) {
  for (size_t f = 0; f < fields.size(); ++f) {
    fields[f].shape = {};
    for (int d = 0; d < whole[f].shape.rank(); ++d)
      fields[f].shape.push_back({whole[f].shape[d].name, boxes[f][d].size()});
  }
}

DataSource::DataSource(Cluster& cluster, const std::function<std::unique_ptr<Dataset>()>& open,
                       const std::function<Fields(const DataInfo&)>& fields_for, bool needs_train,
                       bool skips_bad_examples)
    : cluster_(cluster), skips_bad_examples_(skips_bad_examples) {
  cluster.together([&] {
    if (cluster.local_rank() != 0) return;
    patiently([&] { dataset_ = open(); }, Denial::lasts);
    if (!dataset_) refuse("the task opened no data set");
    info_ = dataset_->info();
    if (std::min(info_.train_examples, info_.test_examples) < 0)
      refuse("the data set has a negative number of examples");
  });
  info_ = from_first_of_node(cluster, info_);
  cluster.together([&] {
    fields_ = fields_for(info_);
    if (!dataset_) return;
    check_fields(fields_, dataset_->info().fields);
    if (info_.fingerprint == 0) info_.fingerprint = hash_some_examples(needs_train);
  });
  info_ = from_first_of_node(cluster, info_);
  cluster.require_same(
      "data",
      fmt::format("{} training and {} test examples of {} with fingerprint {:016x}",
                  info_.train_examples, info_.test_examples, info_.format, info_.fingerprint));
}

void DataSource::read(Split split, int64_t index, int64_t epoch, const FieldParts& parts,
                      std::span<std::byte* const> places) const {
  const Example example(parts.fields, places);
  const auto name = [&] {
    return fmt::format("{} example {}", split == Split::train ? "training" : "test", index);
  };
  try {
    const auto* in_parts = dynamic_cast<const ReadsParts*>(dataset());
    in_parts != nullptr ? in_parts->read_parts(split, index, parts.boxes, example)
                        : dataset_->read(split, index, epoch, example);
  } catch (const Error&) {
    throw;
  } catch (const std::exception& error) {
    fail("the data set cannot read {}: {}", name(), error.what());
  } catch (...) {
    fail("the data set cannot read {}", name());
  }
  for (const Field& field : fields_) {
    if (field.type != DType::i32 || field.limit == 0) continue;
    if (const int32_t most = std::ranges::max(example.integers(field.name)); most >= field.limit) {
      refuse("{} has {} in the field '{}', whose values must be below {}", name(), most, field.name,
             field.limit);
    }
  }
}

void DataSource::clear(const FieldParts& parts, std::span<std::byte* const> places) {
  for (size_t f = 0; f < places.size(); ++f) std::memset(places[f], 0, bytes_in(parts.fields[f]));
}

std::optional<std::string> DataSource::try_read(Split split, int64_t index, int64_t epoch,
                                                const FieldParts& parts,
                                                std::span<std::byte* const> places) const {
  const auto work = [&] {
    clear(parts, places);
    read(split, index, epoch, parts, places);
  };
  try {
    patiently(std::ref(work), Denial::lasts);
    return std::nullopt;
  } catch (const Error& error) {
    if (status_of(error) == kRetryStatus || !skips_bad_examples_) throw;
    clear(parts, places);
    return error.what();
  }
}

uint64_t DataSource::hash_some_examples(bool needs_train) const {
  constexpr int64_t kSamples = 8;
  const FieldParts whole(fields_, whole_example(fields_));
  uint64_t hash = 0;
  for (const Split split : {Split::train, Split::test}) {
    const int64_t count = split == Split::test || needs_train ? examples_in(split) : 0;
    hash = hash_bytes(std::to_string(count), hash);
    for (int64_t sample = 0; sample < std::min(count, kSamples); ++sample) {
      std::vector<std::vector<std::byte>> values;
      std::vector<std::byte*> places;
      for (const Field& field : fields_)
        places.push_back(values.emplace_back(bytes_in(field)).data());
      try_read(split, sample * std::max<int64_t>(count / kSamples, 1), 0, whole, places);
      for (const auto& bytes : values) hash = hash_bytes(bytes_of(bytes), hash);
    }
  }
  return hash;
}

}  // namespace weft
