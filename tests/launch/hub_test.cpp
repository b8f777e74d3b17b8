#include "runtime/files/hub.h"

#include <gmock/gmock.h>

#include <future>

#include "layouts/messages.h"
#include "tests/launch/mock_hub.h"
#include "tests/support/ranks.h"
#include "tests/support/support.h"

namespace weft::test {
namespace {

namespace fs = std::filesystem;
using testing::AllOf;
using testing::Contains;
using testing::Each;
using testing::HasSubstr;
using testing::IsEmpty;
using testing::Not;
using testing::SizeIs;
using testing::StartsWith;
using testing::UnorderedElementsAre;

// A million times 'a', and its SHA-256 from FIPS 180-2.
constexpr size_t kWeightBytes = 1'000'000;
constexpr const char* kWeightsHash =
    "cdc76e5c9914fb9281a1c7e284d73e67f1809a48a497200e046d39ccc7112cd0";

class Hub : public testing::Test {
 protected:
  fs::path fetch(HubFiles which = HubFiles::weights, const std::string& name = "acme/tiny") const {
    return fetch_model(find_revision(name, settings), which, settings);
  }
  std::string refusal(const std::string& name = "acme/tiny") const {
    return error_of([&] { fetch(HubFiles::weights, name); });
  }
  static std::vector<std::string> names_in(const fs::path& folder) {
    std::vector<std::string> names;
    for (const auto& entry : fs::directory_iterator(folder))
      names.push_back(entry.path().filename());
    return names;
  }
  std::vector<std::string> downloads_of_weights() {
    std::vector<std::string> requests = hub.take_requests();
    std::erase_if(requests, [](const std::string& r) { return !r.starts_with("GET /store/"); });
    return requests;
  }

  // The one-layer GPT-2 of the tests of folders.
  void publish_gpt() {
    const fs::path source = source_path("tests/reference/folders");
    files = {{"config.json", read_file(source / "config.json")},
             {"tokenizer.json", read_file(source / "tokenizer.json")},
             {"model.safetensors", read_file(source / "weights.safetensors")}};
    for (const auto& [name, content] : files) write_file(scratch / "local" / name, content);
    hub.publish(files);
    write_file(scratch / "text.txt", read_file(source_path("README.md")));
  }
  // `command` finds the program in $weft.
  Outcome in_scratch(const std::string& command) const {
    return run(
        fmt::format("cd {} && unset HF_HUB_OFFLINE HF_HUB_CACHE HF_TOKEN && export HF_HOME=$PWD "
                    "HF_ENDPOINT={}/ "
                    "weft={} && {}",
                    quote(scratch.path()), hub.endpoint(), quote(build_path("bin/weft")), command));
  }

  ScratchFolder scratch;
  MockHub hub;
  MockHub::Files files = {{"config.json", "{}"},
                          {"tokenizer.json", "{ }"},
                          {"chat_template.jinja", "x"},
                          {"model.safetensors", std::string(kWeightBytes, 'a')},
                          {"pytorch_model.bin", "pickled"},
                          {"vocab.json", "{}"}};
  std::string commit = hub.publish(files);
  HubSettings settings{.endpoint = hub.endpoint(), .cache = scratch / "hub"};
  fs::path model = scratch / "hub/models--acme--tiny";
  fs::path incomplete = model / "blobs" / (kWeightsHash + std::string(".incomplete"));
};

TEST_F(Hub, FillsTheCacheAsHuggingFaceDoes) {
  const fs::path folder = fetch();
  EXPECT_EQ(folder, model / "snapshots" / commit);
  EXPECT_THAT(names_in(folder), UnorderedElementsAre("config.json", "tokenizer.json",
                                                     "chat_template.jinja", "model.safetensors"));
  EXPECT_EQ(fs::read_symlink(folder / "model.safetensors"), fs::path("../../blobs") / kWeightsHash);
  EXPECT_TRUE(read_file(folder / "model.safetensors") == files["model.safetensors"]);
  EXPECT_EQ(read_file(model / "refs/main"), commit);
  EXPECT_THAT(names_in(scratch / "hub/.locks/models--acme--tiny"),
              Contains(kWeightsHash + std::string(".lock")));
  hub.take_requests();
  EXPECT_EQ(fetch(), folder);
  EXPECT_THAT(hub.take_requests(), SizeIs(1));
}

TEST_F(Hub, ManyCallersDownloadOnce) {
  std::vector<std::future<fs::path>> callers(4);
  for (auto& caller : callers) caller = std::async(std::launch::async, [&] { return fetch(); });
  for (auto& caller : callers)
    EXPECT_EQ(fs::file_size(caller.get() / "model.safetensors"), kWeightBytes);
  EXPECT_THAT(downloads_of_weights(), SizeIs(1));
}

TEST_F(Hub, FetchesTheShardsOfAnIndex) {
  files.erase("model.safetensors");
  files.insert({{"1.safetensors", "one"}, {"2.safetensors", "two"}, {"3.safetensors", "unused"}});
  files["model.safetensors.index.json"] =
      R"({"weight_map": {"a": "1.safetensors", "b": "2.safetensors", "c": "1.safetensors"}})";
  hub.publish(files);
  EXPECT_EQ(read_file(fetch() / "2.safetensors"), "two");
  EXPECT_THAT(downloads_of_weights(), SizeIs(2));
  files["model.safetensors.index.json"] = R"({"weight_map": {"a": "../1.safetensors"}})";
  hub.publish(files);
  EXPECT_THAT(refusal(), HasSubstr("not a plain file name"));
}

TEST_F(Hub, ABrokenDownloadGoesOnWhereItStopped) {
  hub.set({.has_only = 300'000});
  EXPECT_THAT(refusal(), HasSubstr("goes on from where this one stopped"));
  EXPECT_EQ(fs::file_size(incomplete), 300'000);
  EXPECT_THAT(names_in(model / "snapshots" / commit), Not(Contains("model.safetensors")));
  hub.take_requests();
  hub.set({.breaks_after = 100'000});
  EXPECT_TRUE(read_file(fetch() / "model.safetensors") == files["model.safetensors"]);
  const std::vector<std::string> requests = downloads_of_weights();
  ASSERT_THAT(requests, SizeIs(7));
  EXPECT_THAT(requests[0], HasSubstr("Range: bytes=300000-"));
  EXPECT_FALSE(fs::exists(incomplete));
}

TEST_F(Hub, AWrongStartIsThrownAway) {
  for (const bool ignores_ranges : {false, true}) {
    for (const size_t bytes : {size_t{10}, kWeightBytes, kWeightBytes + 1}) {
      fs::remove_all(model);
      write_file(incomplete, std::string(bytes, 'b'));
      hub.set({.ignores_ranges = ignores_ranges});
      EXPECT_TRUE(read_file(fetch() / "model.safetensors") == files["model.safetensors"]);
    }
  }
}

TEST_F(Hub, ASpoiltFileIsNotKept) {
  hub.set({.spoils_files = true});
  EXPECT_THAT(refusal(), HasSubstr("SHA-256"));
  EXPECT_FALSE(fs::exists(model / "blobs" / kWeightsHash));
  EXPECT_FALSE(fs::exists(model / "refs/main"));
}

TEST_F(Hub, TheTokenGoesOnlyToTheEndpoint) {
  settings.token = "sesame";
  fetch();
  for (const std::string& request : hub.take_requests()) {
    EXPECT_EQ(request.find("Authorization: Bearer sesame") != std::string::npos,
              Mirror::path_of(request).starts_with("/acme/"))
        << request;
  }
}

TEST_F(Hub, TheCacheServesWhenTheHubDoesNot) {
  settings.offline = true;
  EXPECT_THAT(refusal(), AllOf(HasSubstr("acme/tiny does not exist"), HasSubstr("HF_HUB_OFFLINE")));
  EXPECT_THAT(hub.take_requests(), IsEmpty());
  settings.offline = false;
  const fs::path folder = fetch(HubFiles::description);
  EXPECT_THAT(downloads_of_weights(), IsEmpty());
  hub.set({.refusal = "503 Unavailable"});
  EXPECT_THAT(refusal(), AllOf(HasSubstr("lacks the model.safetensors"), HasSubstr("503")));
  hub.set({});
  fetch();
  hub.set({.refusal = "503 Unavailable"});
  EXPECT_EQ(fetch(), folder);
  hub.take_requests();
  settings.offline = true;
  EXPECT_EQ(fetch(), folder);
  EXPECT_THAT(hub.take_requests(), IsEmpty());
}

TEST_F(Hub, ANodeGetsTheAgreedCommitAfterMainHasMoved) {
  const HubRevision agreed = find_revision("acme/tiny", settings);
  files["config.json"] = R"({"new": 1})";
  const std::string newer = hub.publish(files);
  EXPECT_EQ(read_file(fetch_model(agreed, HubFiles::weights, settings) / "config.json"), "{}");
  EXPECT_EQ(read_file(fetch() / "config.json"), files["config.json"]);
  EXPECT_EQ(read_file(model / "refs/main"), newer);
  EXPECT_THAT(downloads_of_weights(), SizeIs(1));
}

TEST_F(Hub, RefusalsNameTheirCause) {
  EXPECT_THAT(refusal("runs/mine"),
              AllOf(StartsWith("runs/mine does not exist"), HasSubstr("has no such model")));
  const std::pair<const char*, const char*> cases[] = {
      {"403 Forbidden\r\nX-Error-Code: GatedRepo",
       "gated, and no token was given. Accept its terms"},
      {"404 Not Found", "no such model (HTTP 404)"},
      {"200 OK", "does not answer as the Hub does"}};
  for (const auto& [answer, cause] : cases) {
    hub.set({.refusal = answer});
    EXPECT_THAT(refusal(), HasSubstr(cause));
  }
  EXPECT_FALSE(fs::exists(settings.cache));
  hub.set({});
  files.erase("model.safetensors");
  hub.publish(files);
  EXPECT_THAT(refusal(), HasSubstr("only as PyTorch's .bin files"));
  files.erase("config.json");
  hub.publish(files);
  EXPECT_THAT(refusal(), HasSubstr("acme/tiny has no config.json"));
}

TEST_F(Hub, OnlySomeTextsAreNames) {
  EXPECT_TRUE(names_hub_model("meta-llama/Llama-3.2-1B"));
  for (const char* path : {"tiny", "./a", "../a", "/a", "a/", "a/b/c", "a/b.safetensors", "a/b c"})
    EXPECT_FALSE(names_hub_model(path)) << path;
}

TEST_F(Hub, CommandsTakeNames) {
  publish_gpt();
  write_file(scratch / "token", "sesame\n");
  Outcome outcome = in_scratch(
      "$weft plan --init acme/tiny && $weft data tokenize text.txt --tokenizer acme/tiny --out "
      "t.bin");
  ASSERT_EQ(outcome.status, 0) << outcome.err;
  EXPECT_THAT(hub.take_requests(),
              Each(AllOf(HasSubstr("Bearer sesame\r\n"), Not(HasSubstr("safetensors")))));

  const std::string eval = "$weft eval --device cpu --data text.txt --json --from ";
  outcome = in_scratch(eval + "acme/tiny");
  ASSERT_EQ(outcome.status, 0) << outcome.err;
  const auto loss = [](const Outcome& of) { return of.out.substr(of.out.find("loss"), 16); };
  EXPECT_EQ(loss(outcome), loss(in_scratch(eval + "local")));

  hub.take_requests();
  fs::create_directories(scratch / "acme/tiny");
  EXPECT_THAT(in_scratch(eval + "acme/tiny").err, HasSubstr("neither a run's folder"));
  EXPECT_THAT(hub.take_requests(), IsEmpty());
}

TEST_F(Hub, AnUnknownArchitectureIsRefusedBeforeItsWeightsAreFetched) {
  files["config.json"] = R"({"model_type": "mamba"})";
  hub.publish(files);
  const Outcome outcome = in_scratch("$weft export --from acme/tiny --to out");
  EXPECT_EQ(outcome.status, 2);
  EXPECT_THAT(outcome.err, HasSubstr("mamba"));
  EXPECT_THAT(downloads_of_weights(), IsEmpty());
}

// The hosts cannot reach the mock, so their caches are filled beforehand.
TEST_F(Hub, HostsWithCachesOfTheirOwnNeedTheSameCommit) {
  SKIP_WITHOUT_HOSTS();
  publish_gpt();
  for (const char* host : {"node0", "node1"}) {
    settings.cache = scratch / host / "hub";
    fetch();
  }
  const std::string eval =
      on_hosts(2, 2) +
      quote(fmt::format("HF_HUB_OFFLINE=1 HF_HOME={}/$(hostname) {} eval --device cpu --batch 4 "
                        "--from acme/tiny --data {}",
                        quote(scratch.path()), quote(build_path("bin/weft")),
                        quote(scratch / "text.txt")))
          .insert(0, "bash -c ");
  const Outcome outcome = in_scratch(eval);
  EXPECT_EQ(outcome.status, 0) << outcome.err;
  hub.publish(files);
  settings.cache = scratch / "node0/hub";
  fetch();
  EXPECT_THAT(in_scratch(eval).err, AllOf(HasSubstr("node1"), HasSubstr("lacks the config.json")));
}

TEST_F(Hub, RanksShareADownloadAndAResumedRunKeepsItsCommit) {
  publish_gpt();
  const std::string train =
      "$weft train --device cpu --mesh all:2 --init acme/tiny --data text.txt --batch 2 --out run "
      "--resume --steps ";
  Outcome outcome = in_scratch(train + "1");
  ASSERT_EQ(outcome.status, 0) << outcome.err;
  EXPECT_THAT(downloads_of_weights(), SizeIs(1));
  hub.publish({});
  outcome = in_scratch(train + "2");
  EXPECT_EQ(outcome.status, 0) << outcome.err;
  EXPECT_THAT(hub.take_requests(), IsEmpty());
}

TEST_F(Hub, AResumedRunDoesNotLookUpItsDeletedStart) {
  publish_gpt();
  const std::string train = "$weft train --device cpu --data text.txt --batch 2 ";
  const std::string tune = train + "--init runs/pre --out runs/tuned --resume --steps ";
  ASSERT_EQ(in_scratch(train + "--init acme/tiny --steps 1 --out runs/pre").status, 0);
  ASSERT_EQ(in_scratch(tune + "1").status, 0);
  std::filesystem::remove_all(scratch / "runs/pre");
  hub.take_requests();
  const Outcome outcome = in_scratch(tune + "2");
  EXPECT_EQ(outcome.status, 0) << outcome.err;
  EXPECT_THAT(hub.take_requests(), IsEmpty());
}

}  // namespace
}  // namespace weft::test
