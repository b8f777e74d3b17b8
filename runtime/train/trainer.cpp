#include "runtime/train/trainer.h"

#include <algorithm>
#include <cmath>

#include "runtime/checkpoint/writer.h"
#include "runtime/cluster/last_words.h"
#include "runtime/cluster/relaunch.h"
#include "runtime/cluster/stop_requests.h"
#include "runtime/data/images/picture_list.h"
#include "runtime/files/files.h"
#include "runtime/job/kept_files.h"
#include "runtime/job/provenance.h"
#include "runtime/job/weights.h"
#include "runtime/report/progress.h"
#include "runtime/report/run_report.h"
#include "runtime/report/summary.h"
#include "runtime/report/tensorboard.h"
#include "runtime/train/agreed_batches.h"
#include "runtime/train/feeding.h"
#include "runtime/train/resume.h"
#include "runtime/train/stepper.h"
#include "runtime/train/testing.h"

namespace weft {
namespace {

constexpr const char* kSkippedNote = "weft.skipped";

std::optional<double> number_in(const RunState& state, const std::string& note) {
  const auto found = state.notes.find(note);
  if (found == state.notes.end()) return std::nullopt;
  return parse_real(found->second, "the checkpoint's " + note, 0, 1e30);
}

// "loss 0.0312, accuracy 99.01%"
std::string describe(const TestResult& test) {
  std::string text = fmt::format("loss {:.4f}", test.loss);
  for (const auto& [name, value] : test.metrics) {
    text += name == "accuracy" ? fmt::format(", accuracy {:.2f}%", 100 * value)
                               : fmt::format(", {} {:.4g}", name, value);
  }
  return text;
}

std::vector<StoredTensor> tensors_to_save(const Programs& programs, bool has_base) {
  std::vector<StoredTensor> tensors = programs.stored_tensors();
  std::erase_if(tensors, [&](const StoredTensor& tensor) {
    return has_base && is_beneath_adapters(programs.state().at(tensor.name).variable);
  });
  return tensors;
}

class Trainer {
 public:
  Trainer(Cluster& cluster, const Job& job, DataSource& data, Engine& engine,
          const std::optional<RunState>& resumed, std::optional<BaseWeights> base)
      : cluster_(cluster),
        job_(job),
        settings_(job.settings()),
        data_(data),
        engine_(engine),
        folder_(settings_.out),
        base_(std::move(base)),
        step_(resumed ? resumed->step : 0),
        last_step_(std::max(step_, last_step_of(settings_, data.info()))),
        earlier_seconds_(resumed ? number_in(*resumed, "seconds").value_or(0) : 0),
        stepper_(cluster, engine, job),
        stop_requests_(cluster),
        writer_(cluster, engine.device(), folder_,
                tensors_to_save(engine.programs(), base_.has_value()),
                resumed ? std::optional(step_) : std::nullopt) {
    if (resumed && settings_.target_accuracy &&
        number_in(*resumed, "target") >= settings_.target_accuracy) {
      seconds_to_target_ = number_in(*resumed, "seconds_to_target");
    }
    if (resumed && resumed->notes.contains(kSkippedNote))
      data.skipped() = SkippedExamples::decode(resumed->notes.at(kSkippedNote));
    cluster.together([&] {
      if (cluster.rank() == 0) open_folder(resumed);
    });
    keep_last_words_in(folder_ / kLastWordsName);
    if (settings_.checkpoint_every > 0) writer_.prepare();
  }

  int run() {
    bool stopped = false;
    try {
      stopped = take_steps();
      save();
      if (!stopped && !test_) test();
    } catch (const SoundFailure& failure) {
      save_before(failure);
    }
    writer_.finish();
    if (stopped) {
      if (cluster_.rank() == 0) leave_last_words("a signal told the job to save and stop");
      say(fmt::format(
          "stopped after step {} with a checkpoint saved; continue with --resume --out {}", step_,
          settings_.out));
      return kStoppedStatus;
    }
    keep_last_words_in({});
    conclude();
    return 0;
  }

 private:
  void say(const std::string& line) {
    if (progress_) progress_->say(line);
  }
  double seconds() const { return earlier_seconds_ + clock_.seconds(); }
  bool is_due(int64_t every) const { return every > 0 && step_ % every == 0; }

  bool has_steps_left() const { return step_ < last_step_ && !seconds_to_target_; }

  // On rank 0.
  void open_folder(const std::optional<RunState>& resumed) {
    // A finished run keeps the settings that made its weights.
    if (!resumed || has_steps_left()) {
      write_whole_file(folder_ / kSettingsName, job_.saved_settings());
      keep_special_tokens(job_, folder_);
    }
    if (!resumed || !exists(folder_ / kPictureListName))
      keep_picture_lists(*data_.dataset(), folder_);
    restarts_ = record_restarts(
        folder_, {step_, earlier_seconds_, to_string(engine_.programs().target().rules.mesh())});
    metrics_.emplace(folder_, step_);
    events_.emplace(folder_ / "tensorboard", step_ + 1);
    progress_.emplace(step_ + 1, last_step_, output_is_terminal());
    if (!resumed) return;
    say(fmt::format("resuming after step {}", step_));
    const std::string note = has_steps_left()
                                 ? describe_rate_jump(*resumed, settings_, data_.info())
                                 : "the run has reached its end, so nothing is trained";
    if (!note.empty()) say("note: " + note);
  }

  // Says whether a signal stopped it early.
  bool take_steps() {
    if (!has_steps_left()) return false;
    AgreedBatches batches(data_,
                          {Split::train, settings_.batch, settings_.shuffle, settings_.seed, step_,
                           last_step_ - step_},
                          engine_.programs()[kTrainingProgram]);
    stepper_.skip_time();
    while (has_steps_left()) {
      Stopwatch waited;
      batches.load();
      const double input = waited.lap();
      // Rank 0's clock is the job's. A save that is still under way is not waited for.
      const bool is_time = cluster_.rank() == 0 && settings_.checkpoint_seconds > 0 &&
                           since_saved_.seconds() >= settings_.checkpoint_seconds &&
                           writer_.is_idle();
      bool alert = is_time || StopRequests::caught() != 0;
      const LoadedBatch& batch = batches.agree(alert);
      const bool stops = alert && stop_requests_.agreed();
      const bool timer_rings = alert && cluster_.any(is_time);
      writer_.poll();

      examples_loaded_ = batches.examples_loaded();
      ++step_;
      stepper_.launch(step_, settings_.schedule.rate_at(step_, last_step_),
                      {input, waited.seconds()}, [&](const Feed& feed, std::byte* out) {
                        feed_batch(batch, data_.fields(), step_, feed, out);
                      });
      const bool tests = is_due(settings_.test_every) || step_ == last_step_;
      const bool saves = timer_rings || is_due(settings_.checkpoint_every);
      test_.reset();
      finish_steps(tests || saves || stops, tests);
      if (saves) save();
      if (tests || saves) stepper_.skip_time();
      if (stops) return has_steps_left();
    }
    return false;
  }

  void finish_steps(bool all, bool tests) {
    while (std::optional<StepRecord> record = stepper_.finish(all))
      conclude_step(*record, tests && record->step == step_);
  }

  [[noreturn]] void save_before(const SoundFailure& failure) {
    if (step_ == 0) throw_with_status(failure.status(), failure.what());
    finish_steps(/*all=*/true, /*tests=*/false);
    save();
    writer_.finish();
    throw_with_status(
        failure.status(),
        fmt::format(
            "{}\nThe run is saved after step {}. Mend that, and continue with --resume --out {}{}",
            failure.what(), step_, settings_.out,
            settings_.skip_bad_examples
                ? ""
                : ". If only single examples are bad, --skip-bad-examples passes over them"));
  }

  void conclude_step(StepRecord& record, bool tests) {
    const bool finite_loss = std::isfinite(record.loss);
    if (!finite_loss || !std::isfinite(record.gradient_norm.value_or(0))) {
      writer_.finish();
      fail(
          "the {} is not finite at step {}, so the run stops, and its checkpoints are left as they "
          "were. --check-numerics finds the op where that begins{}",
          finite_loss ? "gradient" : "loss", record.step,
          record.step > 1 ? ". If training diverged, try a lower --lr, a --warmup or a --clip-norm"
                          : "");
    }
    if (progress_) progress_->show(record.step, record.loss);
    try {
      if (tests) test();
    } catch (const SoundFailure&) {
      log(record);
      throw;
    }
    if (test_ && test_->examples > 0) {
      record.test_loss = test_->loss;
      record.test_metrics = test_->metrics;
    }
    log(record);
  }

  void log(StepRecord& record) {
    record.seconds = seconds();
    if (metrics_) metrics_->append(record);
    if (events_) events_->add(record);
  }

  void test() {
    test_ = run_test(engine_, kTestingProgram, data_, settings_);
    if (test_->examples == 0) return;
    say(fmt::format("test after step {}: {} on {} examples", step_, describe(*test_),
                    format_count(test_->examples)));
    if (settings_.target_accuracy && test_->accuracy() >= settings_.target_accuracy &&
        !seconds_to_target_) {
      seconds_to_target_ = seconds();
    }
  }

  void save() {
    RunState state = state_for(data_.info());
    state.step = step_;
    state.settings = job_.saved_settings();
    state.notes["seconds"] = fmt::format("{}", seconds());
    if (seconds_to_target_) {
      state.notes["target"] = fmt::format("{}", *settings_.target_accuracy);
      state.notes["seconds_to_target"] = fmt::format("{}", *seconds_to_target_);
    }
    if (settings_.lora > 0) state.notes.merge(notes_for(adapters_of(settings_), base_));
    if (data_.skipped().count() > 0) state.notes[kSkippedNote] = data_.skipped().encode();
    writer_.save(state);
    since_saved_.lap();
  }

  Summary summarize() {
    const Programs& programs = engine_.programs();
    Summary summary{.model = job_.model().name,
                    .parameters = programs.state().parameters(),
                    .steps = step_,
                    .seconds = seconds(),
                    .test = *test_,
                    .device = name_of(engine_.device().backend()),
                    .mesh = to_string(programs.target().rules.mesh()),
                    .layout = to_string(programs.target().rules),
                    .seconds_to_target = seconds_to_target_,
                    .items = job_.items().name,
                    .performance = stepper_.performance(),
                    .footprint = programs.footprint(cluster_.local_size()),
                    .allocated_bytes = engine_.device().allocated_bytes(),
                    .startup_seconds = stepper_.startup_seconds(),
                    .peak_rss_bytes = std::ranges::max(peak_rss_bytes(cluster_)),
                    .restarts = restarts_,
                    .skipped = data_.skipped()};
    const Names loaded = cluster_.all_gather(std::to_string(examples_loaded_));
    for (const Node& node : cluster_.nodes()) {
      summary.nodes.push_back({node.host, node.ranks, std::stoll(loaded[node.ranks.front()])});
    }
    return summary;
  }

  void conclude() {
    const Summary summary = summarize();
    const Names devices = cluster_.all_gather(engine_.device().description());
    if (stepper_.profile()) stepper_.profile()->write_trace(folder_ / "trace.json");
    cluster_.together([&] {
      if (cluster_.rank() != 0) return;
      // A host that was cut off may have left them after this job began.
      remove(folder_ / kLastWordsName);
      // Resuming a finished run measures nothing. The summary comes last, as it marks the end.
      if (summary.performance.step_seconds_median > 0 || !has_summary(folder_, step_)) {
        Report report = report_of(job_, summary, *data_.dataset(), devices);
        report.pipeline = engine_.programs().pipeline();
        write_report(report, folder_ / "report.html");
        write_summary(folder_, summary);
      }
      if (settings_.target_accuracy) {
        say(seconds_to_target_
                ? fmt::format("reached the target accuracy in {:.1f} s", *seconds_to_target_)
                : "did not reach the target accuracy; allow more --steps or --epochs");
      }
      if (const int64_t skipped = summary.skipped.count(); skipped > 0)
        say(fmt::format("bad examples skipped: {}", format_count(skipped)));
      if (!restarts_.empty()) {
        say(fmt::format("restarts: {}, steps repeated: {}, useful time: {:.1f}%", restarts_.size(),
                        format_count(steps_repeated(restarts_)),
                        100 * useful_share(restarts_, summary.seconds)));
      }
      say((stepper_.profile() ? stepper_.profile()->table() : "") +
          weft::describe(summary.performance, summary.items, cluster_) + "results are in " +
          settings_.out);
    });
  }

  Cluster& cluster_;
  const Job& job_;
  const Settings& settings_;
  DataSource& data_;
  Engine& engine_;
  std::filesystem::path folder_;
  std::optional<BaseWeights> base_;
  int64_t step_;  // The last one launched.
  int64_t last_step_;
  double earlier_seconds_;
  Stopwatch clock_;
  Stopwatch since_saved_;
  Stepper stepper_;
  StopRequests stop_requests_;
  CheckpointWriter writer_;
  std::optional<MetricsFile> metrics_;  // These four are rank 0's alone.
  std::vector<Restart> restarts_;
  std::optional<EventWriter> events_;
  std::optional<Progress> progress_;
  std::optional<TestResult> test_;  // Of the weights as they are now.
  std::optional<double> seconds_to_target_;
  int64_t examples_loaded_ = 0;
};

}  // namespace

int train(Cluster& cluster, const Job& job, DataSource& data, Engine& engine) {
  std::optional<RunState> resumed;
  if (job.settings().resume) resumed = resume(cluster, job, data.info(), engine);
  CheckpointNotes earlier;
  if (resumed) {
    earlier = resumed->notes;
  } else if (!job.settings().init.empty()) {
    earlier = load_weights(cluster, job, engine, /*may_renew_head=*/true).saved;
  }
  std::optional<BaseWeights> base;
  cluster.together(
      [&] { base = base_for(job, earlier, resumed ? job.settings().out : job.settings().init); });
  return Trainer(cluster, job, data, engine, resumed, base).run();
}

}  // namespace weft
