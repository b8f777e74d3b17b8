// Accidents that must not cost a run its work.
#include <gmock/gmock.h>

#include <csignal>
#include <fstream>
#include <thread>

#include "layouts/messages.h"
#include "runtime/checkpoint/checkpoint.h"
#include "runtime/checkpoint/run_lock.h"
#include "runtime/files/files.h"
#include "tests/launch/small_run.h"
#include "tests/runtime/data/samples.h"

namespace weft::test {
namespace {

namespace fs = std::filesystem;
using ::testing::AllOf;
using ::testing::DoubleNear;
using ::testing::HasSubstr;
using ::testing::Not;
using ::testing::Pointwise;

// The newest checkpoint is of the last step that was taken.
void expect_nothing_lost(const SmallRun& run) {
  ASSERT_GT(run.losses().size(), 0);
  EXPECT_EQ(run.saved_step(), run.losses().size());
}

TEST(Saving, HappensOnATimer) {
  SmallRun run;
  run.start("--mesh a:2 --steps 100000000 --checkpoint-every 0.05s");
  while (run.running() && list_checkpoints(run.out()).size() < 2) std::this_thread::yield();
  EXPECT_TRUE(run.running());
  EXPECT_THAT(read_file(run.out() / "settings.txtpb"), HasSubstr("checkpoint_every: \"0.05s\""));
}

class BadPicture : public ::testing::Test {
 protected:
  // In the order of the files, the cut one is example 54 of 60, in the fourth batch.
  BadPicture() {
    write_class_folders(pictures / "train", random_images(60, {6, 6, 1}, 3, 1));
    write_class_folders(pictures / "val", random_images(9, {6, 6, 1}, 3, 2));
    // With their sizes given and in colour, no picture is decoded before training needs it.
    run.subject = other.subject =
        "--model mlp --set hidden=24 --set rows=6 --set cols=6 --set "
        "channels=3 --no-shuffle --data " +
        quote(pictures.path());
    cut = list_folder(pictures / "train/2")[14];
    whole = read_file(cut);
    fs::resize_file(cut, 60);
  }

  ScratchFolder pictures;
  SmallRun run, other;
  fs::path cut;
  std::string whole;
};

TEST_F(BadPicture, SavesFirstAndIsSkippedOnceItIsDeleted) {
  const Outcome stopped = run.train("--mesh a:2 --steps 9");
  EXPECT_EQ(stopped.status, 2);
  EXPECT_EQ(count_of(stopped.err, "weft: error:"), 1);
  EXPECT_THAT(stopped.err, AllOf(HasSubstr(cut.string()), HasSubstr("saved after step 3")));
  expect_nothing_lost(run);
  ASSERT_EQ(other.train("--mesh a:2 --steps 9 --skip-bad-examples").status, 0);

  fs::remove(cut);
  EXPECT_THAT(run.train("--resume").err, HasSubstr("add --skip-bad-examples"));
  const Outcome resumed = run.train("--mesh a:2 --resume --skip-bad-examples");
  ASSERT_EQ(resumed.status, 0) << resumed.err;
  EXPECT_EQ(count_of(resumed.err, "skipping training example 54: cannot open " + cut.string()), 1);
  EXPECT_EQ(run.losses(), other.losses());
  EXPECT_TRUE(run.state() == other.state());
  EXPECT_EQ(run.summary()["skipped_examples"], 1);
  EXPECT_THAT(read_file(run.out() / "report.html"), HasSubstr(cut.filename().string()));

  // The count outlasts a job that does not meet the picture.
  ASSERT_EQ(run.train("--resume --steps 10").status, 0);
  EXPECT_EQ(run.summary()["skipped_examples"], 1);
}

TEST_F(BadPicture, MayBeRepairedButTheDataNotReplaced) {
  ASSERT_EQ(run.train("--steps 9").status, 2);
  write_file(cut, whole);
  ASSERT_EQ(run.train("--resume --skip-bad-examples").status, 0);
  ASSERT_EQ(other.train("--steps 9").status, 0);
  EXPECT_EQ(run.losses(), other.losses());

  write_class_folders(pictures / "train", random_images(60, {6, 6, 1}, 3, 7));
  EXPECT_THAT(run.train("--resume --steps 12").err, HasSubstr("the data was"));
}

// The last batch is then as if the picture had never been there, whichever node loads it.
TEST_F(BadPicture, HasTheWeightZeroOnAnyMesh) {
  const std::string options = "--epochs 1 --skip-bad-examples ";
  const std::string launcher = can_make_hosts() ? on_hosts(2, 1) : on_ranks(2);
  fs::resize_file(list_folder(pictures / "val/1")[0], 60);
  const Outcome outcome = run.train(options + "--micro-batches 2", launcher);
  ASSERT_EQ(outcome.status, 0) << outcome.err;
  EXPECT_EQ(count_of(outcome.err, "weft: warning: skipping"), 2);

  fs::remove(cut);
  fs::remove(list_folder(pictures / "val/1")[0]);
  ASSERT_EQ(other.train(options).status, 0);
  EXPECT_THAT(run.losses(), Pointwise(DoubleNear(1e-6), other.losses()));
  EXPECT_EQ(run.summary()["test_examples"], 8);
  EXPECT_NEAR(run.summary()["test_loss"], other.summary()["test_loss"], 1e-6);
}

TEST_F(BadPicture, OnOneHostOfTwoStillLetsBothSave) {
  SKIP_WITHOUT_HOSTS();
  const Outcome outcome = run.train("--steps 9", on_hosts(2, 1));
  EXPECT_EQ(outcome.status, 2);
  EXPECT_EQ(count_of(outcome.err, "weft: error:"), 1) << outcome.err;
  expect_nothing_lost(run);
}

TEST_F(BadPicture, InTheTestSplitSavesFirst) {
  write_file(cut, whole);
  fs::resize_file(list_folder(pictures / "val/1")[0], 60);
  for (const SmallRun* each : {&run, &other}) {
    const char* options = each == &run ? "--steps 5 --mesh a:2" : "--steps 9 --test-every 5";
    EXPECT_THAT(each->train(options).err,
                AllOf(HasSubstr("val/1"), HasSubstr("saved after step 5")));
    expect_nothing_lost(*each);
  }
}

TEST_F(BadPicture, IsNotSkippedWhenAllAreGone) {
  run.start("--steps 100000000 --skip-bad-examples");
  ASSERT_TRUE(run.wait_for_step(2));
  fs::rename(pictures / "train", pictures / "elsewhere");
  EXPECT_THAT(run.finish().err, HasSubstr("so none is skipped"));
  EXPECT_THAT(run.losses(), testing::Each(testing::Gt(0)));
  expect_nothing_lost(run);
}

TEST(ClosedOutput, NeverEndsARun) {
  for (const char* mesh : {"a:1", "a:2"}) {
    const SmallRun run;
    const std::string command =
        run.command(fmt::format("--mesh {} --steps 40 --test-every 1", mesh));
    const Outcome outcome =
        test::run("set -o pipefail; WEFT_SLOW_LOADER_MS=5 " + command + " 2>&1 | head -4");
    EXPECT_EQ(outcome.status, 0);
    EXPECT_EQ(count_of(outcome.out, "\n"), 4);
    EXPECT_EQ(run.summary()["steps"], 40);
  }
}

TEST(ClosedOutput, LetsAnInterruptSaveBehindTee) {
  for (const char* mesh : {"a:1", "a:2"}) {
    const SmallRun run;
    // As a terminal does, this interrupts the whole pipeline.
    const Outcome outcome = test::run(fmt::format(
        "set -m -o pipefail; {} 2>&1 | tee $SCRATCH/log & until test -s {}; do sleep .02; done; "
        "kill -INT %1; while kill -0 %1; do sleep .02; done",
        run.command(fmt::format("--mesh {} --steps 100000000", mesh)),
        quote(run.out() / "metrics.jsonl")));
    EXPECT_NE(outcome.status, 124);
    while (!run.processes().empty()) std::this_thread::yield();
    expect_nothing_lost(run);
  }
}

TEST(HangUp, SavesUnlessItIsIgnored) {
  for (const int rank : {1, -1}) {
    SmallRun run;
    run.start("--mesh a:2 --steps 100000000", "env --default-signal=HUP UCX_DEBUG_SIGNO=0 ");
    ASSERT_TRUE(run.wait_for_step(2));
    run.signal(rank, SIGHUP);
    EXPECT_EQ(run.finish().status, 75);
    expect_nothing_lost(run);
  }
  SmallRun run;
  run.start("--steps 100", "WEFT_SLOW_LOADER_MS=20 nohup ");
  ASSERT_TRUE(run.wait_for_step(1));
  run.signal(-1, SIGHUP);
  EXPECT_EQ(run.finish().status, 0);
}

// Trains on a text or a token file, and changes that meanwhile.
void expect_noticed(const char* name, const char* what, void (*change)(const fs::path&)) {
  SmallRun run;
  const fs::path file = run.use_text(name);
  const std::string content = read_file(file);
  run.start("--mesh a:2 --steps 100000000 --skip-bad-examples");
  ASSERT_TRUE(run.wait_for_step(2));
  change(file);
  const Outcome outcome = run.finish();
  EXPECT_EQ(outcome.status, 2);
  EXPECT_THAT(outcome.err,
              HasSubstr(fmt::format("weft: error: {} has been {}", file.string(), what)));
  expect_nothing_lost(run);

  // No step has seen the change.
  write_file(file, content);
  SmallRun alone;
  alone.use_text(name);
  const std::string options = fmt::format("--mesh a:2 --steps {}", run.losses().size() + 2);
  ASSERT_EQ(run.train(options + " --resume").status, 0);
  ASSERT_EQ(alone.train(options).status, 0);
  EXPECT_EQ(run.losses(), alone.losses());
}

TEST(ADataFile, ThatIsCutShortIsNamed) {
  for (const char* name : {"book.txt", "tokens.bin"})
    expect_noticed(name, "cut short", [](const fs::path& file) { fs::resize_file(file, 100); });
}

TEST(ADataFile, ThatIsRewrittenInPlaceIsNamed) {
  for (const char* name : {"book.txt", "tokens.bin"}) {
    expect_noticed(name, "rewritten", [](const fs::path& file) {
      const auto time = fs::last_write_time(file);
      std::fstream(file).seekp(1000).put('!').flush();
      fs::last_write_time(file, time);
    });
  }
}

TEST(ADataFile, ThatIsOnlyTouchedEndsNothing) {
  SmallRun run;
  const fs::path file = run.use_text("book.txt");
  run.start("--steps 60", "WEFT_SLOW_LOADER_MS=20 ");
  ASSERT_TRUE(run.wait_for_step(1));
  fs::last_write_time(file, fs::file_time_type::clock::now());
  const Outcome outcome = run.finish();
  EXPECT_EQ(outcome.status, 0);
  EXPECT_EQ(outcome.err, "");
}

std::string faltering(const char* path, int code, int times) {
  return fmt::format(
      "LD_PRELOAD={} ASAN_OPTIONS=$ASAN_OPTIONS:verify_asan_link_order=0 FALTER_PATH={} "
      "FALTER_ERRNO={} FALTER_TIMES={} ",
      quote(build_path("tests/bin/libfaltering_files.so")), path, code, times);
}

TEST(APassingError, IsTriedAgain) {
  const SmallRun run;
  ASSERT_EQ(run.train("--steps 2 --checkpoint-every 1").status, 0);
  int step = 2;
  for (const int code : {ESTALE, EIO, EACCES}) {
    for (const char* path : {"manifest.pb", "shard-00000.safetensors", "checkpoints"}) {
      const Outcome outcome =
          run.train(fmt::format("--resume --steps {}", step + 1), faltering(path, code, 2));
      EXPECT_EQ(outcome.err, "") << path;
      EXPECT_THAT(outcome.out, HasSubstr(fmt::format("resuming after step {}\n", step++))) << path;
    }
  }
}

TEST(APassingError, OnTheLogsOrTheDataCostsNothing) {
  const SmallRun run, alone;
  ASSERT_EQ(run.train("--steps 2").status, 0);
  int step = 2;
  for (const char* path : {"metrics.jsonl", "train-images-idx3-ubyte"}) {
    const std::string options = fmt::format("--resume --steps {}", step += 2);
    EXPECT_EQ(run.train(options, faltering(path, ESTALE, 3)).err, "") << path;
  }
  ASSERT_EQ(alone.train("--steps 6").status, 0);
  EXPECT_EQ(run.losses(), alone.losses());
}

TEST(APassingError, ThatLastsFailsAndChangesNothing) {
  const SmallRun run;
  ASSERT_EQ(run.train("--steps 2 --checkpoint-every 1").status, 0);
  const std::string listing =
      "find " + quote(run.out()) + " -type f ! -name .lock | sort | xargs cksum";
  const std::string before = test::run(listing).out;
  for (const auto& [path, code] : {std::pair{"step-00000002/manifest.pb", ESTALE},
                                   {"step-00000002/shard-00000.safetensors", EACCES},
                                   {"checkpoints", EIO}}) {
    const Outcome outcome = run.train("--resume --steps 4", faltering(path, code, 1000));
    EXPECT_EQ(outcome.status, 69);
    EXPECT_THAT(outcome.err,
                AllOf(HasSubstr(path), HasSubstr(strerror(code)), Not(HasSubstr("damaged"))));
    EXPECT_EQ(test::run(listing).out, before);
  }
}

TEST(ALockThatIsStillHeld, IsWaitedForAndThenMayBeRetried) {
  SmallRun run;
  Cluster cluster;
  auto held = std::make_unique<RunLock>(cluster, run.out(), true);
  const Outcome busy = run.train("--steps 2 --resume --timeout 1 --mesh a:2");
  EXPECT_EQ(busy.status, 69);
  EXPECT_THAT(busy.err, HasSubstr(fmt::format("in use by another job (process {}", getpid())));

  const fs::path log = run.folder / "log";
  write_file(log, "");
  run.start("--steps 2 --resume 2>" + quote(log));
  while (run.running() && count_of(read_file(log), "Waiting") == 0) std::this_thread::yield();
  held.reset();
  EXPECT_EQ(run.finish().status, 0);
}

TEST(AFinishedRun, KeepsItsSettings) {
  const SmallRun run;
  ASSERT_EQ(run.train("--steps 3").status, 0);
  const std::string settings = read_file(run.out() / "settings.txtpb");
  EXPECT_THAT(run.train("--resume --lr 0.5").out, HasSubstr("nothing is trained"));
  EXPECT_EQ(read_file(run.out() / "settings.txtpb"), settings);
}

TEST(AFinishedRun, SaysWhenMoreStepsMakeTheRateJump) {
  const SmallRun run;
  ASSERT_EQ(run.train("--steps 50 --schedule cosine --lr 1").status, 0);
  // (1 + cos(49 pi / 50)) / 2, and half way down.
  EXPECT_THAT(run.train("--resume --steps 100 --schedule cosine --lr 1").out,
              HasSubstr("jumps from 0.000987 to 0.5 at step 51, because the schedule now ends at "
                        "step 100, and not 50"));
  const SmallRun steady;
  ASSERT_EQ(steady.train("--steps 5").status, 0);
  EXPECT_THAT(steady.train("--resume --steps 9").out, Not(HasSubstr("jumps")));
}

// A limit on the size of files kills the first export in the middle of its file.
TEST(AnInterruptedExport, IsClearedByTheNext) {
  const SmallRun run;
  ASSERT_EQ(run.train("--steps 1").status, 0);
  const std::string to = quote(run.folder / "model");
  const std::string command = fmt::format("{} export --from {} --to {}",
                                          quote(build_path("bin/weft")), quote(run.out()), to);
  ASSERT_EQ(test::run("ulimit -c 0 -f 2; " + command).status, 128 + SIGXFSZ);
  ASSERT_THAT(test::run("ls -A " + to).out, HasSubstr(".partial"));
  ASSERT_EQ(test::run(command).status, 0);
  EXPECT_EQ(test::run("ls -A " + to).out, "model.safetensors\n");
}

}  // namespace
}  // namespace weft::test
