#include "runtime/data/records/record_data.h"

#include "layouts/messages.h"
#include "runtime/data/records/record_cache.h"

namespace weft {
namespace {

// The records that the weights were trained on keep their hold-out, whatever the seed is now.
// Testing on others takes all of them.
void choose_hold_out(TokenizedSplits& splits, const DataRequest& request) {
  const std::string key = fmt::format("hold-out of {}", splits.train->fingerprint());
  const auto former = request.former.saved.find(key);
  const bool known = former != request.former.saved.end();
  if (!request.needs_train && !(known && request.holds_out)) {
    if (request.holds_out)
      splits.info.notes.emplace_back(
          "All records are tested: the weights come with no hold-out of them.");
    splits.test = std::move(splits.train);
    return;
  }
  splits.hold_out_seed = known ? std::strtoull(former->second.c_str(), nullptr, 10) : request.seed;
  splits.info.saved[key] = std::to_string(splits.hold_out_seed);
}

}  // namespace

std::unique_ptr<Dataset> open_records(const RecordSource& source, const RecordFields& fields,
                                      const DataRequest& request) {
  const char* packing = request.pack ? "packed" : "unpacked";
  if (const auto former = request.former.saved.find(kSavedPacking);
      request.resumes && former != request.former.saved.end() && former->second != packing) {
    refuse(
        "cannot resume: the run began with {} records. To change --pack, start another run with "
        "--init",
        former->second);
  }
  const RecordEncoder encoder(fields.kind(), request);
  TokenizedSplits splits;
  // The test split is small, so a bad record in it is found without a long wait.
  if (!source.files.test.empty()) splits.test = cached_records(source.files.test, fields, encoder);
  if (!source.files.train.empty())
    splits.train = cached_records(source.files.train, fields, encoder);

  DataInfo& info = splits.info;
  constexpr const char* kKinds[] = {"documents", "completions", "chats", "pairs", "texts"};
  info.format = kKinds[static_cast<int>(fields.kind())];
  info.pads_with_zeros = true;
  info.notes = source.files.notes;
  info.notes.push_back(fmt::format("The {} are read from the field{} {}, {}.", info.format,
                                   fields.names().size() > 1 ? "s" : "",
                                   shown(join(fields.names(), " and ")), encoder.description()));
  info.fingerprint = hash_bytes(fmt::format("{} {}", splits.train ? splits.train->fingerprint() : 0,
                                            splits.test ? splits.test->fingerprint() : 0));
  info.saved[kSavedPacking] = packing;
  if (const std::optional<ChatFormat>& chat = encoder.chat())
    info.saved[kSavedTurnEnd] = std::to_string(chat->end_of_turn());
  for (const auto& [use, name] : request.fields) info.saved[std::string(kSavedField) + use] = name;
  if (!splits.test) choose_hold_out(splits, request);
  switch (fields.kind()) {
    case RecordKind::document: return make_document_data(std::move(splits), request);
    case RecordKind::pair: return make_pair_data(std::move(splits), encoder, request);
    case RecordKind::labelled: return make_labelled_data(std::move(splits), encoder, request);
    default: return make_dialogue_data(std::move(splits), request);
  }
}

}  // namespace weft
