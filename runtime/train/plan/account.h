// What a training step would do and cost, for people to read.
#pragma once

#include "runtime/compile/cost.h"
#include "runtime/train/job.h"
#include "runtime/train/programs.h"

namespace weft {

class Account {
 public:
  // Compiles the job's real programs, for rank 0 and for those that might need more memory.
  Account(const Job& job, Hardware hardware);

  const Programs& programs() const { return programs_; }  // Rank 0's.
  const Footprint& fullest() const { return fullest_; }
  const Forecast& step() const { return step_; }
  bool fits() const {
    return static_cast<double>(fullest_.total()) <= hardware_.device.memory_bytes;
  }
  std::string text() const;

 private:
  std::string describe_mesh() const;
  std::string describe_tensors() const;
  std::string describe_collectives() const;
  std::string describe_duplicates() const;

  Hardware hardware_;
  std::string model_;
  Programs programs_;
  Footprint fullest_;
  Forecast step_;
};

}  // namespace weft
