// weft train
#include <unistd.h>

#include <array>
#include <ctime>

#include "launch/commands/startup.h"
#include "runtime/checkpoint/run_lock.h"
#include "runtime/cluster/news.h"
#include "runtime/job/data.h"
#include "runtime/train/trainer.h"

namespace weft {
namespace {

std::string new_run_folder(const std::string& model) {
  const std::time_t now = std::time(nullptr);
  std::tm local{};
  std::array<char, 32> stamp{};
  std::strftime(stamp.data(), stamp.size(), "%Y%m%d-%H%M%S", localtime_r(&now, &local));
  return fmt::format("runs/{}-{}-{}", model, stamp.data(), getpid());
}

int run_train(Cluster& cluster, const Invocation& invocation) {
  Job job = agree_on_job(
      cluster, [&] { return Job::for_training(*invocation.catalog, invocation.options); });
  if (job.settings().out.empty())
    job.set("out", cluster.broadcast(new_run_folder(job.model().name)));
  const std::unique_ptr<Device> device = open_and_show(cluster, job.settings(), stdout);

  DataSource data = open_for_training(cluster, job);
  const DataInfo& info = data.info();
  if (cluster.rank() == 0) {
    fmt::print("data: {}, {} training and {} test examples\n", info.format,
               format_count(info.train_examples), format_count(info.test_examples));
    for (const std::string& note : info.notes) fmt::print("note: {}\n", note);
  }

  Programs programs = compile_for_training(cluster, *device, job, stdout);
  // A job that resumes may follow one that is still dying. Slurm gives those 30 s.
  const double patience = job.settings().resume ? std::min(job.settings().timeout, 30.0) : 0;
  const RunLock lock(cluster, job.settings().out, job.settings().resume, patience);
  if (cluster.rank() == 0) tell_watcher(News::began, job.settings().out);
  Engine engine(cluster, *device, std::move(programs), job.settings().profile);
  return train(cluster, job, data, engine);
}

}  // namespace

Command train_command() {
  return {.name = "train",
          .summary = "Trains a model",
          .examples = {"train --model lenet --data mnist",
                       "train --model lenet --data mnist --mesh data:2,model:2 --layout "
                       "batch:data,hidden:model",
                       "train --model gpt-mini --data book.txt --out runs/book --checkpoint-every "
                       "100 --resume",
                       "train --model gpt2 --data text.bin --hosts a:8,b:8 --restarts 20"},
          .takes = OptionKind::training,
          .arguments = {{"--restarts", "N",
                         "After a lost rank or host, go on from the checkpoint, up to N times"}},
          .on_mesh = true,
          .outlives_output = true,
          .run = run_train};
}

}  // namespace weft
