// The stand-in for NVRTC. It builds a shared library with the host's compiler and keeps it on disk,
// under a lock, so that all ranks and all later runs share one compilation.

#include <fcntl.h>
#include <fmt/format.h>
#include <nvrtc.h>
#include <spawn.h>
#include <sys/file.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cstring>
#include <filesystem>
#include <fstream>
#include <sstream>

#include "kernels/cuda/source.h"
#include "tests/emulator/machine.h"

struct _nvrtcProgram {
  std::string source;
  std::string library;
  std::string log;
};

namespace {

namespace fs = std::filesystem;
using weft::emulator::setting;

std::string read(const fs::path& path) {
  std::ostringstream text;
  text << std::ifstream(path).rdbuf();
  return text.str();
}

// Part of the source, so that a change to them changes the name of every library.
std::string prelude() {
  std::string text;
  for (const char* name : {"threads.h", "device_code.h", "generated_prelude.h"}) {
    std::ifstream file(fs::path(WEFT_EMULATOR_SOURCES) / name);
    for (std::string line; std::getline(file, line);) {
      if (!line.starts_with("#include") && !line.starts_with("#pragma once")) text += line + '\n';
    }
  }
  return text;
}

bool succeeds(std::vector<std::string> words, const std::string& log) {
  std::vector<char*> arguments(words.size() + 1);
  for (size_t i = 0; i < words.size(); ++i) arguments[i] = words[i].data();
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_addopen(&actions, STDERR_FILENO, log.c_str(), O_WRONLY | O_TRUNC, 0);
  pid_t child = 0;
  const int error = posix_spawn(&child, arguments[0], &actions, nullptr, arguments.data(), environ);
  posix_spawn_file_actions_destroy(&actions);
  int status = 1;
  while (error == 0 && waitpid(child, &status, 0) < 0 && errno == EINTR) {
  }
  return status == 0;
}

// The log is also the lock.
bool build(const std::string& source, const std::string& stem) {
  const std::string library = stem + ".so", log = stem + ".log";
  if (fs::exists(library)) return true;
  const int lock = open(log.c_str(), O_CREAT | O_RDWR | O_CLOEXEC, 0666);
  if (lock < 0) return false;
  while (flock(lock, LOCK_EX) != 0 && errno == EINTR) {
  }
  if (!fs::exists(library)) {
    std::ofstream(stem + ".cpp") << source;
    if (succeeds(
            {WEFT_EMULATOR_COMPILER, "-std=c++17", "-O1", "-shared", "-fPIC", "-pipe", "-w",
             "-nostdlib", "-fvisibility-inlines-hidden", "-fno-exceptions", "-fno-strict-aliasing",
             "-ffp-contract=off", "-fno-math-errno", "-fsanitize=alignment",
             "-fsanitize-undefined-trap-on-error", stem + ".cpp", "-o", stem + ".new"},
            log)) {
      fs::rename(stem + ".new", library);
      fs::remove(stem + ".cpp");
    }
  }
  close(lock);
  return fs::exists(library);
}

nvrtcResult give(const std::string& text, char* to) {
  std::memcpy(to, text.c_str(), text.size() + 1);
  return NVRTC_SUCCESS;
}

}  // namespace

nvrtcResult nvrtcCreateProgram(nvrtcProgram* program, const char* source, const char* /*name*/,
                               int headers, const char* const* /*texts*/,
                               const char* const* /*names*/) {
  if (headers != 0) return NVRTC_ERROR_INVALID_INPUT;
  *program = new _nvrtcProgram{source};
  return NVRTC_SUCCESS;
}

nvrtcResult nvrtcCompileProgram(nvrtcProgram program, int /*count*/,
                                const char* const* /*options*/) {
  static const std::string kPrelude = prelude();
  const std::string source = fmt::format(
      "{0}{1}extern \"C\" void describe_{2}(weft::emulator::Kernel* kernel) {{\n"
      "  *kernel = describe_kernel({2});\n}}\n",
      kPrelude, program->source, weft::kernels::cuda::kGeneratedKernel);
  const fs::path cache = setting("WEFT_EMULATOR_CACHE", WEFT_EMULATOR_DEFAULT_CACHE);
  std::error_code ignored;  // A folder that is missing shows as a failure to build.
  fs::create_directories(cache, ignored);
  const std::string stem = cache / fmt::format("{:016x}", std::hash<std::string>()(source));
  program->library = stem + ".so";
  if (build(source, stem)) return NVRTC_SUCCESS;
  program->log = fmt::format("cannot build {}\n{}", program->library, read(stem + ".log"));
  return NVRTC_ERROR_COMPILATION;
}

nvrtcResult nvrtcDestroyProgram(nvrtcProgram* program) {
  delete *program;
  *program = nullptr;
  return NVRTC_SUCCESS;
}

nvrtcResult nvrtcGetCUBINSize(nvrtcProgram program, size_t* size) {
  return *size = program->library.size() + 1, NVRTC_SUCCESS;
}
nvrtcResult nvrtcGetCUBIN(nvrtcProgram program, char* to) { return give(program->library, to); }
nvrtcResult nvrtcGetPTXSize(nvrtcProgram program, size_t* size) {
  return nvrtcGetCUBINSize(program, size);
}
nvrtcResult nvrtcGetPTX(nvrtcProgram program, char* to) { return give(program->library, to); }
nvrtcResult nvrtcGetProgramLogSize(nvrtcProgram program, size_t* size) {
  return *size = program->log.size() + 1, NVRTC_SUCCESS;
}
nvrtcResult nvrtcGetProgramLog(nvrtcProgram program, char* to) { return give(program->log, to); }
nvrtcResult nvrtcGetNumSupportedArchs(int* count) { return *count = 1, NVRTC_SUCCESS; }
nvrtcResult nvrtcGetSupportedArchs(int* architectures) {
  return *architectures = 90, NVRTC_SUCCESS;
}

nvrtcResult nvrtcVersion(int* major, int* minor) {
  *major = CUDART_VERSION / 1000;
  *minor = CUDART_VERSION % 1000 / 10;
  return NVRTC_SUCCESS;
}

const char* nvrtcGetErrorString(nvrtcResult /*result*/) { return "the host's compiler failed"; }
