#include "tests/gpu/machine_code.h"

#include <elf.h>

#include <cstring>
#include <map>

namespace weft::test {
namespace {

template <class T>
T read(std::string_view bytes, size_t at) {
  T value{};
  bytes.copy(reinterpret_cast<char*>(&value), sizeof value, at);
  return value;
}

// Since Volta an instruction has 16 bytes, and its operation is in the lowest 12 bits.
int64_t count_instructions(std::string_view code) {
  constexpr size_t kBytes = 16;
  constexpr unsigned kNop = 0x918;
  size_t end = code.size();
  while (end > 0 && (read<uint16_t>(code, end - kBytes) & 0xfffU) == kNop) end -= kBytes;
  return static_cast<int64_t>(end / kBytes);
}

// The section .nv.info is a list of attributes: a byte for the form, one for the kind, and two for
// a value or, in the form that has a body, for its size. The body of a frame size is a function's
// symbol and its bytes.
std::map<uint32_t, uint32_t> frames_by_symbol(std::string_view info) {
  constexpr uint8_t kWithBody = 4, kFrameSize = 0x11;
  std::map<uint32_t, uint32_t> frames;
  for (size_t at = 0; at + 4 <= info.size();) {
    const bool has_body = read<uint8_t>(info, at) == kWithBody;
    if (has_body && read<uint8_t>(info, at + 1) == kFrameSize)
      frames[read<uint32_t>(info, at + 4)] = read<uint32_t>(info, at + 8);
    at += 4 + (has_body ? read<uint16_t>(info, at + 2) : 0);
  }
  return frames;
}

void add_kernels(std::string_view cubin, std::vector<KernelCode>& kernels) {
  const auto file = read<Elf64_Ehdr>(cubin, 0);
  const auto header = [&](size_t i) {
    return read<Elf64_Shdr>(cubin, file.e_shoff + i * file.e_shentsize);
  };
  std::map<std::string, std::string_view> sections;
  for (size_t i = 0; i < file.e_shnum; ++i) {
    const Elf64_Shdr section = header(i);
    sections[&cubin[header(file.e_shstrndx).sh_offset + section.sh_name]] =
        cubin.substr(section.sh_offset, section.sh_size);
  }
  // Version 8 of the format, from CUDA 13, moved the architecture up by a byte.
  const auto architecture =
      static_cast<int>(file.e_flags >> (file.e_ident[EI_ABIVERSION] >= 8 ? 8 : 0) & 0xff);
  for (const auto& [symbol, bytes] : frames_by_symbol(sections[".nv.info"])) {
    const auto function = read<Elf64_Sym>(sections[".symtab"], symbol * sizeof(Elf64_Sym));
    const std::string name = &sections[".strtab"][function.st_name];
    const auto code = sections.find(".text." + name);
    if (code != sections.end())
      kernels.push_back({name, architecture, count_instructions(code->second), bytes});
  }
}

}  // namespace

std::vector<KernelCode> kernels_in(std::string_view bytes) {
  std::vector<KernelCode> kernels;
  for (size_t at = bytes.find(ELFMAG); at != std::string_view::npos;
       at = bytes.find(ELFMAG, at + 1)) {
    if (read<Elf64_Ehdr>(bytes, at).e_machine == EM_CUDA) add_kernels(bytes.substr(at), kernels);
  }
  return kernels;
}

}  // namespace weft::test
