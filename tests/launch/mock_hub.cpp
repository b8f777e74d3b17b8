#include "tests/launch/mock_hub.h"

#include <filesystem>
#include <utility>

#include "layouts/messages.h"
#include "runtime/files/files.h"
#include "runtime/files/sha256.h"

namespace weft::test {
namespace {

std::string response(const std::string& request, const std::string& head, const std::string& body) {
  return fmt::format("HTTP/1.1 {}\r\nConnection: close\r\nContent-Length: {}\r\n\r\n{}", head,
                     body.size(), request.starts_with("HEAD") ? "" : body);
}

}  // namespace

std::string MockHub::publish(Files files) {
  const std::lock_guard lock(mutex_);
  main_ = std::string(40, static_cast<char>('a' + commits_.size()));
  commits_[main_] = std::move(files);
  return main_;
}

void MockHub::set(Quirks quirks) {
  const std::lock_guard lock(mutex_);
  quirks_ = std::move(quirks);
}

std::vector<std::string> MockHub::take_requests() {
  const std::lock_guard lock(mutex_);
  return std::exchange(requests_, {});
}

std::string MockHub::answer_as_hub(const std::string& request) {
  const std::lock_guard lock(mutex_);
  requests_.push_back(request);
  if (!quirks_.refusal.empty()) return response(request, quirks_.refusal, "");
  const std::filesystem::path path = Mirror::path_of(request);
  if (!path.string().starts_with("/acme/tiny/resolve/"))
    return response(request, "401 Unauthorized\r\nX-Error-Code: RepoNotFound", "");
  const std::string revision = path.parent_path().filename();
  const std::string commit = revision == "main" ? main_ : revision;
  const std::string commit_header = "\r\nX-Repo-Commit: " + commit;
  const auto file = commits_[commit].find(path.filename());
  if (file == commits_[commit].end()) return response(request, "404 Not Found" + commit_header, "");
  const auto& [name, content] = *file;
  if (!name.ends_with(".safetensors")) {
    return response(
        request, fmt::format("200 OK{}\r\nETag: W/\"{:040x}\"", commit_header, hash_bytes(content)),
        content);
  }
  Sha256 hash;
  hash.add(content);
  return response(
      request,
      fmt::format("302 Found{}\r\nX-Linked-ETag: \"{}\"\r\nX-Linked-Size: {}\r\n"
                  "Location: {}store/{}/{}",
                  commit_header, hash.finish(), content.size(), store_.url(), commit, name),
      "Found");
}

std::string MockHub::answer_as_store(const std::string& request) {
  const std::lock_guard lock(mutex_);
  requests_.push_back(request);
  const std::filesystem::path path = Mirror::path_of(request);
  std::string content = commits_[path.parent_path().filename()][path.filename()];
  if (quirks_.spoils_files) content.back() ^= 1;
  const size_t range = quirks_.ignores_ranges ? std::string::npos : request.find("Range: bytes=");
  const size_t first = range == std::string::npos ? 0 : std::stoul(request.substr(range + 13));
  const std::string head = first == 0
                               ? "200 OK"
                               : fmt::format("206 Partial Content\r\nContent-Range: bytes {}-{}/{}",
                                             first, content.size() - 1, content.size());
  const std::string whole = response(request, head + "\r\nETag: \"other\"", content.substr(first));
  const size_t body = whole.find("\r\n\r\n") + 4;
  return whole.substr(0, body) +
         whole.substr(body, std::min(quirks_.breaks_after, quirks_.has_only - first));
}

}  // namespace weft::test
