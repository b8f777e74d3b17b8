// Runs of a small model on made-up images, in the foreground or the background.
#pragma once

#include <filesystem>
#include <future>
#include <map>
#include <nlohmann/json.hpp>
#include <string>
#include <vector>

#include "tests/support/gpus.h"
#include "tests/support/ranks.h"

namespace weft::test {

class SmallRun {
 public:
  SmallRun();
  // Kills what is left of the job.
  ~SmallRun();
  SmallRun(const SmallRun&) = delete;
  SmallRun& operator=(const SmallRun&) = delete;

  // Makes it a small GPT on a made-up text, or on its tokens if `name` ends in .bin.
  std::filesystem::path use_text(const std::string& name);

  // `weft train` with `options` after the usual ones, behind `launcher`.
  std::string command(const std::string& options, const std::string& launcher = "") const;
  Outcome train(const std::string& options, const std::string& launcher = "") const;

  void start(const std::string& options, const std::string& launcher = "");
  bool running() const;
  // False if the job ended first.
  bool wait_for_step(int step) const;
  Outcome finish();
  // The live weft processes of this run, by launcher rank. One outside a launcher is rank -1.
  std::map<int, int> processes() const;
  void signal(int rank, int number) const;

  std::filesystem::path out() const { return folder / "run"; }
  // From metrics.jsonl, which must hold steps 1, 2, 3 and so on.
  std::vector<double> losses() const;
  // Every value of the newest checkpoint.
  std::vector<float> state() const;

  // That of the newest checkpoint, or -1.
  int64_t saved_step() const;
  nlohmann::json summary() const;

  ScratchFolder folder;
  std::string subject;  // The options that name the model and the data.
  int seconds = 300;    // The limit for each job.

 private:
  std::future<Outcome> job_;
};

}  // namespace weft::test
