#include "tests/launch/small_run.h"

#include <csignal>
#include <fstream>
#include <sstream>
#include <thread>

#include "layouts/messages.h"
#include "runtime/checkpoint/checkpoint.h"
#include "runtime/cluster/linked_mpi.h"
#include "tests/runtime/data/samples.h"

namespace weft::test {
namespace {

namespace fs = std::filesystem;
using namespace std::chrono_literals;

// Empty if there is no such file, as of a process that has just ended.
std::string content_of(const fs::path& path) {
  std::ostringstream text;
  text << std::ifstream(path).rdbuf();
  return text.str();
}

}  // namespace

SmallRun::SmallRun() : subject("--model mlp --set hidden=24 --data " + quote(folder / "data")) {
  write_idx(folder / "data/train", random_images(103, {6, 6, 1}, 5, 1));
  write_idx(folder / "data/t10k", random_images(20, {6, 6, 1}, 5, 2));
}

SmallRun::~SmallRun() {
  while (running()) {
    for (const auto& process : processes()) kill(process.second, SIGKILL);
    job_.wait_for(100ms);
  }
}

fs::path SmallRun::use_text(const std::string& name) {
  std::string text;
  for (int line = 0; line < 500; ++line)
    text += fmt::format("{} squared is {}.\n", line, line * line);
  write_file(folder / name, name.ends_with(".bin") ? packed({text.begin(), text.end()}, 2) : text);
  subject = "--model gpt-mini --set layers=2 --set embed=16 --set heads=2 --set context=8 --data " +
            quote(folder / name);
  return folder / name;
}

std::string SmallRun::command(const std::string& options, const std::string& launcher) const {
  return fmt::format(
      "{}{} train {} --optimizer adamw --lr 0.003 --schedule constant "
      "--batch 16 --device cpu --threads 1 --out {} {}",
      launcher, quote(build_path("bin/weft")), subject, quote(out()), options);
}

// With Open MPI's own default, which leaves the survivors of a killed rank a second to speak.
Outcome SmallRun::train(const std::string& options, const std::string& launcher) const {
  return run("unset OMPI_MCA_odls_base_sigkill_timeout; " + command(options, launcher), seconds);
}

void SmallRun::start(const std::string& options, const std::string& launcher) {
  job_ = std::async(std::launch::async, [=, this] { return train(options, launcher); });
}

bool SmallRun::running() const {
  return job_.valid() && job_.wait_for(0s) != std::future_status::ready;
}

bool SmallRun::wait_for_step(int step) const {
  const std::string line = fmt::format("{{\"step\": {},", step);
  for (; running(); std::this_thread::sleep_for(2ms)) {
    if (content_of(out() / "metrics.jsonl").find(line) != std::string::npos) return true;
  }
  return false;
}

Outcome SmallRun::finish() { return job_.get(); }

std::map<int, int> SmallRun::processes() const {
  const std::string_view marker =
      linked_mpi().is_open_mpi() ? "OMPI_COMM_WORLD_RANK=" : "PMI_RANK=";
  std::map<int, int> found;
  for (const fs::directory_entry& entry : fs::directory_iterator("/proc")) {
    const int pid = std::atoi(entry.path().filename().c_str());
    if (pid == 0 || content_of(entry.path() / "comm") != "weft\n") continue;
    if (content_of(entry.path() / "cmdline").find(out()) == std::string::npos) continue;
    const std::string environment = content_of(entry.path() / "environ");
    const size_t at = environment.find(marker);
    found[at == std::string::npos ? -1 : std::atoi(&environment[at + marker.size()])] = pid;
  }
  return found;
}

void SmallRun::signal(int rank, int number) const { kill(processes().at(rank), number); }

std::vector<double> SmallRun::losses() const {
  std::vector<double> losses;
  std::ifstream file(out() / "metrics.jsonl");
  for (std::string line; std::getline(file, line);) {
    const std::string start = fmt::format(R"({{"step": {}, "loss": )", losses.size() + 1);
    if (!line.starts_with(start)) fail("expected {}, found {}", start, line);
    losses.push_back(std::stod(line.substr(start.size())));
  }
  return losses;
}

int64_t SmallRun::saved_step() const {
  const std::vector<fs::path> all = list_checkpoints(out());
  return all.empty() ? -1 : step_of_checkpoint(all.back().filename()).value_or(-1);
}

nlohmann::json SmallRun::summary() const {
  return nlohmann::json::parse(read_file(out() / "summary.json"));
}

std::vector<float> SmallRun::state() const {
  const Checkpoint checkpoint(list_checkpoints(out()).at(list_checkpoints(out()).size() - 1));
  std::vector<float> all;
  for (const SavedTensor& tensor : checkpoint.tensors()) {
    const int64_t count = volume(tensor.whole());
    all.resize(all.size() + count);
    checkpoint.read(tensor.name, tensor.whole(), std::span(all).last(count));
  }
  return all;
}

}  // namespace weft::test
