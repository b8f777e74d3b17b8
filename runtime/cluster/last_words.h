// The one message with which a job ends, and all who are to hear it.
#pragma once

#include <filesystem>
#include <string_view>

namespace weft {

// Writes "weft: error: MESSAGE" as one line to stderr.
void print_error(std::string_view message);

// From now on a job that ends early also says why in this file, for the one that takes over.
void keep_last_words_in(const std::filesystem::path& file);
// Writes that file, but waits only a moment for a file system that hangs.
void leave_last_words(std::string_view message);

// Prints the message, leaves it as the last words, and tells a weft that watches the ranks.
void announce_ending(int status, std::string_view message);

// Call it just before a rank exits. If it was started by --hosts and has lost the job, this ends
// mpirun's daemon on its host, which behind a cut link would wait until TCP gives up.
void dismiss_daemon(int status);

}  // namespace weft
