#include "runtime/checkpoint/checkpoint.h"

#include <gmock/gmock.h>
#include <google/protobuf/text_format.h>

#include <cmath>

#include "layouts/messages.h"
#include "runtime/checkpoint/manifest.pb.h"
#include "runtime/checkpoint/run_lock.h"
#include "runtime/checkpoint/writer.h"
#include "runtime/files/safetensors.h"
#include "tests/runtime/checkpoint/known_state.h"
#include "tests/support/ranks.h"

namespace weft::test {
namespace {

namespace fs = std::filesystem;
using ::testing::AllOf;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::MatchesRegex;

std::vector<std::string> names_in(const fs::path& folder) {
  std::vector<std::string> names;
  for (const auto& entry : list_folder(folder)) names.push_back(entry.path().filename());
  return names;
}

class Checkpoints : public ::testing::Test {
 protected:
  void save(std::initializer_list<int> steps, std::optional<int64_t> resumed = std::nullopt) {
    CheckpointWriter writer(cluster, *state.device, folder.path(), state.tensors, resumed);
    writer.prepare();
    for (int step : steps) {
      state.fill(step);
      writer.save({step});
      writer.poll();
    }
    writer.finish();
  }

  int64_t load() {
    const auto found = use_newest_checkpoint(cluster, folder.path(), [&](const Checkpoint& each) {
      each.load(state.tensors, *state.device);
    });
    EXPECT_TRUE(!found || state.holds(found->state().step));
    return found ? found->state().step : -1;
  }

  fs::path file(int step, std::string_view name) const {
    return folder / kCheckpointsName / checkpoint_name(step) / name;
  }

  Outcome job(const std::string& launcher, const std::string& action, int seed) const {
    return run(fmt::format("{}{} {} {} {}", launcher,
                           quote(build_path("tests/bin/checkpoint_ranks")), action,
                           quote(folder / "run"), seed));
  }

  ScratchFolder folder;
  Cluster cluster;
  KnownState state{cluster, small_tensors()};
};

TEST_F(Checkpoints, KeepTheLastThree) {
  EXPECT_EQ(load(), -1);
  save({1, 2, 9, 9, 10, 100});
  EXPECT_THAT(names_in(folder / "checkpoints"),
              ElementsAre("step-00000009", "step-00000010", "step-00000100"));
  state.fill(0);
  EXPECT_EQ(load(), 100);
}

TEST_F(Checkpoints, GiveAnyBoxAsFloats) {
  save({1});
  const Checkpoint checkpoint(file(1, ""));
  std::vector<float> values(4);
  checkpoint.read("w", {{1, 2}, {1, 3}, {2, 4}}, values);
  EXPECT_THAT(values, ElementsAre(23, 24, 28, 29));
  checkpoint.read("half", {{2, 6}, {1, 2}}, values);
  EXPECT_THAT(values, ElementsAre(6, 8, 10, 12));
  checkpoint.read("count", {}, std::span(values).first(1));
  EXPECT_EQ(values[0], 1);
  EXPECT_THAT(error_of([&] {
                checkpoint.read("half", {{6, 10}, {0, 1}}, values);
              }),
              HasSubstr("half as bf16[7, 2], which does not fit"));

  TensorFiles(file(1, shard_name(0))).read("w", {30}, {{4, 8}}, values);
  EXPECT_THAT(values, ElementsAre(5, 6, 7, 8));
}

TEST_F(Checkpoints, NoticeAChangeToAnyByte) {
  save({1});
  for (const fs::path& path : {file(1, kManifestName), file(1, shard_name(0))}) {
    const std::string whole = read_file(path);
    for (size_t at = 0; at < whole.size(); ++at) {
      std::string changed = whole;
      changed[at] ^= static_cast<char>(1 << at % 8);
      for (const std::string& content : {changed, whole.substr(0, at)}) {
        write_file(path, content);
        ASSERT_THAT(error_of([&] { load(); }), HasSubstr("step-00000001 is damaged")) << at;
      }
    }
    write_file(path, whole);
  }
}

TEST_F(Checkpoints, ThatAreDamagedOrUnfinishedGiveWayToTheOneBefore) {
  save({1, 2, 3});
  fs::rename(file(3, "").parent_path(), folder / "checkpoints/step-00000003.partial");
  fs::resize_file(file(2, shard_name(0)), 100);
  ::testing::internal::CaptureStderr();
  EXPECT_EQ(load(), 1);
  EXPECT_THAT(::testing::internal::GetCapturedStderr(),
              AllOf(HasSubstr("step-00000002/shard-00000.safetensors is cut short"),
                    MatchesRegex(".*using the earlier checkpoint [^ ]*step-00000001.*")));
  save({2}, 1);
  EXPECT_THAT(names_in(folder / "checkpoints"),
              ElementsAre("step-00000001", "step-00000002", "step-00000002.damaged"));
}

TEST_F(Checkpoints, ShowHowAnotherModelDiffers) {
  save({1});
  state.tensors[0].shape[2] = 6;
  state.tensors[1].name = "other";
  EXPECT_THAT(error_of([&] { load(); }),
              HasSubstr("w is f32[2, 3, 5] there and f32[2, 3, 6] here\n  other is missing there"));
}

TEST_F(Checkpoints, NeverHoldAValueThatIsNotFinite) {
  save({1});
  CheckpointWriter writer(cluster, *state.device, folder.path(), state.tensors, 1);
  state.poke(0, INFINITY);
  writer.save({2});
  EXPECT_THAT(error_of([&] { writer.finish(); }), HasSubstr("w is not finite after step 2"));
  EXPECT_THAT(names_in(folder / "checkpoints"), ElementsAre("step-00000001"));
}

std::string error_of_manifest(uint32_t version, const std::string& text) {
  checkpoint::Manifest manifest;
  EXPECT_TRUE(google::protobuf::TextFormat::ParseFromString(text, &manifest));
  checkpoint::Envelope envelope;
  envelope.set_version(version);
  envelope.set_manifest(manifest.SerializeAsString());
  envelope.set_checksum(hash_bytes(envelope.manifest(), version));
  return error_of([&] { decode_manifest(envelope.SerializeAsString()); });
}

TEST_F(Checkpoints, RefuseImpossibleManifestsAndLaterVersions) {
  const auto listed = [](const char* shape, const char* box) {
    return error_of_manifest(1, fmt::format("tensors {{ type: 'F32' shape: [{}] }} shards {{ "
                                            "header_bytes: 8 pieces {{ {} checksums: 1 }} }}",
                                            shape, box));
  };
  EXPECT_EQ(listed("4", "begin: 0 end: 4"), "no error");
  EXPECT_THAT(listed("4", "begin: 1 end: 5"), HasSubstr("outside its tensor"));
  EXPECT_THAT(listed("4", "begin: 0 end: 3"), HasSubstr("do not add up"));
  EXPECT_THAT(listed("0x10000000000, 0x10000000000", ""), HasSubstr("impossible size"));
  EXPECT_THAT(listed("0x10000000000", "begin: 0 end: 0x10000000000"),
              HasSubstr("without its checksums"));

  const auto cut = [](const char* how) {
    return error_of_manifest(2,
                             fmt::format("tensors {{ type: 'F32' shape: 4 cuts {{ {} }} }}", how));
  };
  EXPECT_EQ(cut("parts: 2 stride: 1"), "no error");
  for (const char* how : {"dimension: 1 parts: 2", "parts: 0", "parts: 4000000000"})
    EXPECT_THAT(cut(how), HasSubstr("impossible cut"));
  EXPECT_THAT(cut("parts: 2000 stride: 2000"), HasSubstr("beyond the last shard"));
  EXPECT_THAT(error_of_manifest(3, ""), HasSubstr("format version 3"));
}

// Each fixture was written on 4 ranks by the first release with its version. None may be written
// again.
TEST_F(Checkpoints, OfEveryVersionStayReadable) {
  for (uint32_t version = 1; version <= kCheckpointVersion; ++version) {
    const Checkpoint checkpoint(
        source_path(fmt::format("tests/runtime/checkpoint/version{}", version)));
    state.fill(0);
    checkpoint.load(state.tensors, *state.device);
    EXPECT_TRUE(state.holds(1));
    EXPECT_EQ(checkpoint.state().step, 1);
    EXPECT_EQ(checkpoint.state().settings, "settings");
    EXPECT_EQ(checkpoint.state().data_fingerprint, "data");
    EXPECT_EQ(checkpoint.state().notes.at("key"), "value");
  }
}

TEST_F(Checkpoints, HaveOneOwner) {
  save({1});
  EXPECT_THAT(error_of([&] { RunLock(cluster, folder.path(), false); }),
              HasSubstr("already holds a run. Continue it with --resume"));
  const RunLock first(cluster, folder.path(), true);
  EXPECT_THAT(error_of([&] { RunLock(cluster, folder.path(), true); }),
              HasSubstr(fmt::format("in use by another job (process {} on", getpid())));
}

TEST_F(Checkpoints, MoveBetweenRandomLayoutsWithEachElementOnce) {
  int step = 0;
  for (int ranks : {4, 6, 1, 3, 8, 2}) {
    const Outcome outcome = job(on_ranks(ranks), "save", step + 1);
    ASSERT_EQ(outcome.out + outcome.err, fmt::format("loaded step {}\n", step++));
    int64_t elements = 0;
    for (const auto& entry : list_folder(list_checkpoints(folder / "run").back())) {
      if (entry.path().filename() == kManifestName) continue;
      const TensorFiles shard(entry.path());
      for (const std::string& name : shard.names()) elements += shard.find(name)->elements();
    }
    EXPECT_EQ(elements, 30 + 14 + 1 + 3 * 701 * 300);
  }
}

TEST_F(Checkpoints, AreNotSavedFromReplicasThatDiffer) {
  const Outcome outcome = job(on_ranks(2), "drift", 0);
  EXPECT_EQ(outcome.status, 1);
  EXPECT_THAT(outcome.err,
              MatchesRegex(".*rank 1 .*after step 1, w differs from its copy on rank 0.*"));
  EXPECT_THAT(names_in(folder / "run/checkpoints"), ElementsAre());
}

TEST_F(Checkpoints, NeedAFolderThatAllHostsSee) {
  SKIP_WITHOUT_HOSTS();
  const std::string own_disks =
      "NODE_SETUP=" + quote("mount -t tmpfs disk " + quote(folder.path()));
  const Outcome outcome = job(own_disks + " " + on_hosts(2, 1), "save", 1);
  EXPECT_EQ(outcome.status, 2);
  EXPECT_THAT(outcome.err, AllOf(HasSubstr("rank 1 on node1"), HasSubstr("shared file system")));
}

TEST_F(Checkpoints, SurviveAFullDisk) {
  SKIP_WITHOUT_HOSTS();
  const std::string script = fmt::format(
      "mount -t tmpfs -o size=4m disk {0}; for action in save save load; do {1} $action {0} 0; "
      "done; "
      "ls {0}/checkpoints",
      quote(folder.path()), quote(build_path("tests/bin/checkpoint_ranks")));
  const Outcome outcome = run("unshare --mount bash -c " + quote(script));
  EXPECT_EQ(outcome.out, "loaded step 0\nloaded step 1\nloaded step 1\nstep-00000001\n");
  EXPECT_THAT(outcome.err, HasSubstr("the disk is full"));
}

}  // namespace
}  // namespace weft::test
