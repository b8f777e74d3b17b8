// Tells a file system that falters, as NFS does, from a file that is wrong.
#pragma once

#include <cerrno>
#include <filesystem>
#include <functional>
#include <string>

#include "layouts/error.h"
#include "runtime/cluster/descriptor.h"

namespace weft {

// The errno of a system call on a file.
struct SystemCause {
  int code = 0;
};

// An Error or an InputError that keeps its errno.
template <class Kind>
class FileError : public Kind, public SystemCause {
 public:
  FileError(int number, const std::string& message) : Kind(message), SystemCause{number} {}
};

// Throws a FileError for the last system call, such as "cannot read a.txt: Stale file handle".
template <class Kind>
[[noreturn]] void throw_errno(const char* failure, const std::filesystem::path& path) {
  const int code = errno;
  throw FileError<Kind>(code, failure + (" " + path.string()) + ": " + describe_errno(code));
}

// The errno behind `error`, or 0.
int system_cause_of(const std::exception& error);

// Whether EACCES may pass too. It may for the run's own files, as while credentials are renewed.
// A picture that cannot be opened more likely has the wrong permissions.
enum class Denial : bool { lasts, passes };

// Calls `work` again for about 3 s while it fails with ESTALE, EIO or ETIMEDOUT, and then fails
// with kRetryStatus.
void patiently(const std::function<void()>& work, Denial denial = Denial::passes);

}  // namespace weft
