// Starts this program again as several ranks of this host.
#pragma once

#include <string>
#include <vector>

namespace weft {

// Runs the ranks through the linked MPI's own mpirun, and exits with their status. `argv` is
// main's, and the ranks get all of it but the first. Ctrl-C, SIGTERM and SIGUSR1 reach them as a
// request to save and stop, with all the time that they need; a second Ctrl-C ends them. Throws if
// there is no mpirun.
[[noreturn]] void relaunch(int ranks, const std::vector<std::string>& argv);

// Whether a person watches standard output. mpirun gives every rank a terminal even if its own
// output is a file, so isatty() cannot tell.
bool output_is_terminal();

}  // namespace weft
