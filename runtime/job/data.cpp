#include "runtime/job/data.h"

#include "layouts/messages.h"
#include "runtime/data/arrays/arrays.h"
#include "runtime/data/tokenizers/tokenizer.h"
#include "runtime/job/provenance.h"
#include "runtime/job/special_tokens.h"

namespace weft {
namespace {

DataRequest request_after(const Job& job, DataInfo provenance) {
  DataRequest request = job.data_request();
  provenance.sizes = request.former.sizes;
  request.former = std::move(provenance);
  request.end_token = [&job] {
    const std::vector<int32_t> ids = end_tokens(job);
    return ids.empty() ? std::nullopt : std::optional(ids[0]);
  };
  return request;
}

DataSource open_test_split(Cluster& cluster, const Job& job, DataRequest request,
                           const Names& optional,
                           const std::function<void(const DataInfo&)>& take) {
  request.sizes = job.sizes();
  request.needs_train = false;
  return {cluster, [&] { return open_dataset(job, request, optional); },
          [&](const DataInfo& info) {
            if (info.test_examples == 0) refuse("the data has no test examples");
            for (const auto& [key, value] : info.sizes) {
              if (value == request.sizes.real(key)) continue;
              refuse("{} is {} in the data, and {} in the model", key, value,
                     request.sizes.real(key));
            }
            take(info);
            return job.fields();
          },
          /*needs_train=*/false, request.skips_bad_examples};
}

}  // namespace

std::unique_ptr<Dataset> open_dataset(const Job& job, const DataRequest& request,
                                      const Names& optional) {
  return job.task().open ? job.task().open(request) : open_arrays(request, job.fields(), optional);
}

DataSource open_for_training(Cluster& cluster, Job& job) {
  const auto open = [&] {
    return open_dataset(job, request_after(job, find_provenance(job.settings())));
  };
  return {cluster, open,
          [&](const DataInfo& info) {
            if (info.train_examples == 0) refuse("the data has no training examples");
            job.take_sizes_from(info);
            job.take_rows_from(info);
            return job.fields();
          },
          /*needs_train=*/true, job.settings().skip_bad_examples};
}

void take_picture_size(Cluster& cluster, Job& job) {
  if (!job.takes_any_picture_size()) return;
  DataRequest request = request_after(job, find_provenance(job.settings()));
  request.needs_train = request.holds_out = false;
  const DataSource data(
      cluster, [&] { return open_dataset(job, request); }, [](const DataInfo&) { return Fields(); },
      /*needs_train=*/false);
  for (const auto& [key, value] : data.info().sizes) {
    if (key == "rows" || key == "cols") job.set_size(key, value);
  }
}

DataSource open_for_testing(Cluster& cluster, Job& job) {
  take_picture_size(cluster, job);
  return open_test_split(cluster, job, request_after(job, find_provenance(job.settings())), {},
                         [&](const DataInfo& info) { job.take_rows_from(info); });
}

DataSource open_for_predicting(Cluster& cluster, const Job& job, const DataInfo& provenance,
                               const Names& unread) {
  DataRequest request = request_after(job, provenance);
  request.holds_out = false;
  return open_test_split(cluster, job, std::move(request), unread, [](const DataInfo&) {});
}

RecordEncoder encoder_for(const Job& job, RecordKind kind) {
  DataRequest request = request_after(job, {});
  request.path = job.settings().init;
  request.needs_train = false;
  if (const int64_t vocab = job.sizes().count("vocab");
      request.tokenizer.empty() && vocab != kByteVocabulary)
    refuse("{} has no tokenizer.json; name one with --tokenizer", request.path);
  return {kind, request};
}

}  // namespace weft
