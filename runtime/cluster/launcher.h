// The launcher that started this process, as far as the environment tells, and whether weft's MPI
// can join its job.
#pragma once

#include <cstdint>
#include <string>

namespace weft {

struct Launcher {
  enum class Kind { none, open_mpi, hydra, slurm, pmi, pmix, pytorch };

  Kind kind = Kind::none;
  std::string name;   // "Open MPI's mpirun"
  int64_t ranks = 1;  // How many processes it started, or 0 if it does not say.
  int64_t rank = 0;   // The process with rank 0 prints what all of them would say.

  // A launcher of one process, such as a shell from `srun --pty`, leaves no job to join.
  bool started_several() const { return ranks != 1; }
};

Launcher find_launcher();

// Refuses a launcher whose protocol weft's MPI does not speak. MPI itself would abort there, or
// make each process a job of its own.
void require_joinable(const Launcher& launcher);

// Refuses the job unless MPI, now started, has found as many ranks as the launcher started.
void require_joined(const Launcher& launcher, int ranks_found);

// Unsets what a launcher has told this process about its job, so that it can start another.
void forget_launcher();

}  // namespace weft
