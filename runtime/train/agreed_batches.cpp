#include "runtime/train/agreed_batches.h"

#include <map>
#include <nlohmann/json.hpp>

#include "runtime/files/files.h"

namespace weft {

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(BadExample, row, index, reason)

void soundly(Cluster& cluster, const std::function<void()>& work) {
  // An error of the collective itself is not sound, so the ranks first find out whose it is.
  std::exception_ptr failure;
  try {
    work();
  } catch (const std::exception&) {
    failure = std::current_exception();
  }
  if (!cluster.any(failure != nullptr)) return;
  try {
    cluster.together([&] {
      if (failure) std::rethrow_exception(failure);
    });
  } catch (const Error& error) {
    throw SoundFailure(error);
  }
}

void AgreedBatches::load() {
  try {
    batch_ = loader_.next();
  } catch (const Error&) {
    failure_ = std::current_exception();
  }
}

const LoadedBatch& AgreedBatches::agree(bool& alert) {
  alert = source_.cluster().any(alert || failure_ || !batch_.bad.empty());
  if (alert) {
    soundly(source_.cluster(), [&] {
      if (failure_) std::rethrow_exception(failure_);
    });
    share_bad_examples();
  }
  return batch_;
}

void AgreedBatches::share_bad_examples() {
  Cluster& cluster = source_.cluster();
  std::map<int64_t, BadExample> by_row;
  for (const std::string& part :
       cluster.all_gather(bytes_of(nlohmann::json::to_msgpack(nlohmann::json(batch_.bad))))) {
    for (const auto& bad : nlohmann::json::from_msgpack(part).get<std::vector<BadExample>>())
      by_row.emplace(bad.row, bad);
  }
  for (const auto& [row, bad] : by_row) {
    batch_.skipped_rows.push_back(row);
    source_.skipped().add(split_, bad.index, bad.reason, cluster.rank() == 0);
  }
}

}  // namespace weft
