#include "runtime/files/hub.h"

#include <algorithm>
#include <cctype>
#include <nlohmann/json.hpp>
#include <set>

#include "layouts/messages.h"
#include "runtime/files/files.h"
#include "runtime/files/hub_blob.h"
#include "runtime/files/hub_cache.h"
#include "runtime/files/json.h"

namespace weft {
namespace {

// Names, commits and etags become parts of URLs and of paths, so no others are let through.
bool is_plain_name(std::string_view name) {
  return !name.empty() && name.size() <= 200 && name[0] != '.' &&
         std::ranges::all_of(name, [](uint8_t c) {
           return std::isalnum(c) != 0 || c == '-' || c == '_' || c == '.';
         });
}

bool is_cached(const std::filesystem::path& path) {
  std::error_code unreadable;
  return std::filesystem::exists(path, unreadable);
}

HttpRequest request_for(const HubSettings& hub, const std::string& name,
                        const std::string& revision, const std::string& file) {
  return {.url = fmt::format("{}/{}/resolve/{}/{}", hub.endpoint, name, revision, file),
          .token = hub.token,
          .patience_seconds = hub.patience_seconds};
}

// The rest of a sentence about the model, for a request that failed.
std::string explain_failure(const HttpReply& reply, const std::string& name,
                            const HubSettings& hub) {
  const std::string who = hub.token.empty() ? "no token was given" : "the token has no access";
  if (reply.header("x-error-code") == "GatedRepo") {
    return fmt::format("on the Hub it is gated, and {}. Accept its terms at {}/{} and set HF_TOKEN",
                       who, hub.endpoint, name);
  }
  if (reply.status == 401 || reply.status == 403) {
    return fmt::format(
        "{} has no such model, or it is private or gated and {} (HTTP {}). Check the name and "
        "HF_TOKEN",
        hub.endpoint, who, reply.status);
  }
  if (reply.status == 404) return fmt::format("{} has no such model (HTTP 404)", hub.endpoint);
  if (reply.fault.empty())
    return fmt::format("{} does not answer as the Hub does, with a commit and an ETag",
                       hub.endpoint);
  return fmt::format("{} cannot be reached: {}", hub.endpoint, reply.fault);
}

// Brings the files of one commit into its snapshot.
class SnapshotFetcher {
 public:
  SnapshotFetcher(const HubRevision& revision, const HubSettings& hub)
      : revision_(revision),
        hub_(hub),
        cached_(hub.cache, revision.name),
        folder_(cached_.snapshot(revision.commit)),
        // A node that lacks rank 0's commit may still be able to reach the Hub.
        cache_only_(hub.offline ||
                    (!revision.unreachable.empty() && cached_.main_commit() == revision.commit)) {}

  std::filesystem::path fetch(HubFiles which, const SnapshotCheck& check) {
    if (!has("config.json") && which != HubFiles::tokenizer) refuse_missing("config.json");
    const bool has_tokenizer = fetch_tokenizer();
    if (!has_tokenizer && which == HubFiles::tokenizer) refuse_missing("tokenizer.json");
    if (!has_tokenizer) has("preprocessor_config.json");
    if (check) check(folder_);
    if (which == HubFiles::weights) fetch_weights();
    // This comes last, so that an older snapshot with weights stays in use until this one has them.
    if (!cache_only_ && (which == HubFiles::weights || cached_.main_commit().empty()))
      cached_.set_main_commit(revision_.commit);
    return folder_;
  }

 private:
  bool fetch_tokenizer() {
    for (const char* file :
         {"generation_config.json", "tokenizer_config.json", "special_tokens_map.json",
          "added_tokens.json", "chat_template.jinja", "chat_template.json"}) {
      has(file);
    }
    return has("tokenizer.json") || (has("vocab.json") && has("merges.txt")) || has("vocab.txt");
  }

  void fetch_weights() {
    constexpr const char* kIndex = "model.safetensors.index.json";
    if (has("model.safetensors")) return;
    if (!has(kIndex)) {
      for (const char* file : {"pytorch_model.bin", "pytorch_model.bin.index.json"}) {
        if (cache_only_ || !ask_about(file)) continue;
        refuse("{} has its weights only as PyTorch's .bin files, and weft reads safetensors",
               revision_.name);
      }
      refuse_missing("model.safetensors");
    }
    std::set<std::string> shards;
    for (const nlohmann::json& shard :
         read_json(folder_ / kIndex).value("weight_map", nlohmann::json())) {
      if (!shard.is_string() || !is_plain_name(shard.get<std::string>()))
        refuse("the {} of {} names the shard {}, which is not a plain file name", kIndex,
               revision_.name, printable(shard.dump(), 200));
      shards.insert(shard.get<std::string>());
    }
    for (const std::string& shard : shards) {
      if (!has(shard)) refuse_missing(shard);
    }
  }

  // Whether the commit has the file, which is then in the snapshot.
  bool has(const std::string& file) {
    if (is_cached(folder_ / file)) return true;
    if (cache_only_ || cached_.is_marked_absent(revision_.commit, file)) return false;
    const std::optional<HubBlob> blob = ask_about(file);
    if (!blob) return false;
    const Descriptor lock = cached_.lock_blob(blob->etag);
    if (!is_cached(cached_.blob(blob->etag))) {
      if (!std::exchange(announced_, true))
        fmt::print(stderr, "Downloading {} into {}\n", revision_.name, cached_.folder().string());
      download_blob(request(file), *blob, cached_.blob(blob->etag));
      fmt::print(stderr, "  {}: {}\n", file,
                 format_bytes(InputFile(cached_.blob(blob->etag)).size()));
    }
    cached_.link(revision_.commit, file, blob->etag);
    return true;
  }

  std::optional<HubBlob> ask_about(const std::string& file) {
    const HttpReply reply = send_request(request(file));
    const std::string commit = reply.header("x-repo-commit");
    if (!commit.empty() && commit != revision_.commit && !std::exchange(main_has_moved_, true))
      return ask_about(file);
    // A large file is a redirect to a store, and the redirect's own headers describe it.
    const bool linked = !reply.header("x-linked-etag").empty();
    if (reply.status == 404 && !linked) {
      if (commit == revision_.commit) cached_.mark_absent(commit, file);
      return std::nullopt;
    }
    HubBlob blob{file, reply.header(linked ? "x-linked-etag" : "etag"), revision_.commit,
                 reply.number("x-linked-size")};
    if (blob.etag.starts_with("W/")) blob.etag.erase(0, 2);
    std::erase(blob.etag, '"');
    if (blob.bytes < 0 && reply.status == 200) blob.bytes = reply.number("content-length");
    if ((linked || reply.status == 200) && is_plain_name(blob.etag)) return blob;
    const std::string why = fmt::format("cannot fetch the {} of {}: {}", file, revision_.name,
                                        explain_failure(reply, revision_.name, hub_));
    if (reply.status == 401 || reply.status == 403) throw InputError(why);
    throw Error(why);
  }

  // Mirrors often serve only `main`, so a commit is asked for by name only when it has to be.
  HttpRequest request(const std::string& file) const {
    return request_for(hub_, revision_.name, main_has_moved_ ? revision_.commit : "main", file);
  }

  [[noreturn]] void refuse_missing(const std::string& file) const {
    if (!cache_only_) refuse("{} has no {} on the Hub", revision_.name, file);
    refuse("the cache {} lacks the {} of {} at commit {:.7}, and {}", hub_.cache.string(), file,
           revision_.name, revision_.commit,
           hub_.offline ? "HF_HUB_OFFLINE is set" : revision_.unreachable);
  }

  const HubRevision& revision_;
  const HubSettings& hub_;
  CachedModel cached_;
  std::filesystem::path folder_;
  bool cache_only_;
  bool main_has_moved_ = false;
  bool announced_ = false;
};

}  // namespace

bool names_hub_model(const std::string& text) {
  const size_t slash = text.find('/');
  std::error_code unreadable;
  return slash != std::string::npos && is_plain_name(text.substr(0, slash)) &&
         is_plain_name(text.substr(slash + 1)) && text.find("--") == std::string::npos &&
         !text.ends_with(".safetensors") && !text.ends_with(".json") && !text.ends_with(".txt") &&
         !std::filesystem::exists(std::filesystem::symlink_status(text, unreadable));
}

HubRevision find_revision(const std::string& name, const HubSettings& hub) {
  std::string why = "HF_HUB_OFFLINE is set";
  if (!hub.offline) {
    // The answer names the commit even if the model has no such file.
    const HttpReply reply = send_request(request_for(hub, name, "main", "config.json"));
    const std::string commit = reply.header("x-repo-commit");
    if (is_plain_name(commit) && (reply.fault.empty() || reply.status == 404))
      return {name, commit, ""};
    why = explain_failure(reply, name, hub);
  }
  const std::string commit = CachedModel(hub.cache, name).main_commit();
  if (!is_plain_name(commit))
    refuse("{} does not exist here or in the cache {}, and {}", name, hub.cache.string(), why);
  if (!hub.offline) fmt::print(stderr, "note: {} comes from the cache, since {}\n", name, why);
  return {name, commit, why};
}

std::filesystem::path fetch_model(const HubRevision& revision, HubFiles which,
                                  const HubSettings& hub, const SnapshotCheck& check) {
  return SnapshotFetcher(revision, hub).fetch(which, check);
}

}  // namespace weft
