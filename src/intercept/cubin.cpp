#include "intercept/cubin.h"

#include <elf.h>

#include <algorithm>

#include "intercept/bytes.h"

namespace surefuse::intercept {
namespace {

constexpr unsigned char kIsKernel = 0x10;  // in `st_other`
constexpr unsigned char kOldVariable = STT_LOPROC;

/// A name is at most this long, so that a table of overlapping names cannot take quadratic time.
constexpr std::size_t kLongestName = std::size_t{1} << 16;

class Elf {
 public:
  explicit Elf(std::string_view image) : image_(image) {
    const auto header = read_at<Elf64_Ehdr>(image, 0);
    if (!is_cubin(image) || header.e_ident[EI_CLASS] != ELFCLASS64 ||
        header.e_shentsize != sizeof(Elf64_Shdr))
      fail("the device code is not a 64-bit cubin");
    slice(image, header.e_phoff, std::uint64_t{header.e_phnum} * header.e_phentsize);
    const std::string_view table = slice(image, header.e_shoff, header.e_shnum * sizeof(Elf64_Shdr));
    for (std::size_t at = 0; at < table.size(); at += sizeof(Elf64_Shdr))
      sections_.push_back(read_at<Elf64_Shdr>(table, at));
    names_ = header.e_shstrndx;
  }

  /// Empty if there is no such section.
  std::string_view section_named(std::string_view name) const {
    for (std::size_t i = 0; i < sections_.size(); ++i) {
      if (name_of_section(i) == name) return contents(i);
    }
    return {};
  }

  std::string_view name_of_section(std::size_t index) const {
    return index < sections_.size() ? string_at(contents(names_), sections_[index].sh_name) : "";
  }

  static std::string_view string_at(std::string_view strings, std::uint64_t offset) {
    const std::string_view rest =
        strings.substr(std::min<std::uint64_t>(offset, strings.size()), kLongestName);
    return rest.substr(0, rest.find('\0'));
  }

 private:
  std::string_view contents(std::size_t index) const {
    if (index >= sections_.size()) fail("the cubin names a section that it lacks");
    return slice(image_, sections_[index].sh_offset, sections_[index].sh_size);
  }

  std::string_view image_;
  std::vector<Elf64_Shdr> sections_;
  std::size_t names_ = 0;
};

}  // namespace

bool is_cubin(std::string_view image) { return image.starts_with(ELFMAG); }

std::uint64_t size_of_cubin_at(const void* address) {
  Elf64_Ehdr header;
  std::memcpy(&header, address, sizeof header);
  return std::max(header.e_shoff + std::uint64_t{header.e_shnum} * header.e_shentsize,
                  header.e_phoff + std::uint64_t{header.e_phnum} * header.e_phentsize);
}

std::string ptx_in_cubin(std::string_view cubin) {
  std::string ptx(Elf(cubin).section_named(".nv_debug_ptx_txt"));
  std::replace(ptx.begin(), ptx.end(), '\0', '\n');
  return ptx;
}

Symbols symbols_of_cubin(std::string_view cubin) {
  const Elf elf(cubin);
  const std::string_view table = elf.section_named(".symtab");
  const std::string_view strings = elf.section_named(".strtab");
  Symbols symbols;
  for (std::size_t at = 0; at < table.size(); at += sizeof(Elf64_Sym)) {
    const auto symbol = read_at<Elf64_Sym>(table, at);
    const std::string_view name = Elf::string_at(strings, symbol.st_name);
    const std::string_view section = elf.name_of_section(symbol.st_shndx);
    const int type = ELF64_ST_TYPE(symbol.st_info);
    if (type == STT_FUNC && (symbol.st_other & kIsKernel) != 0) symbols.kernels.emplace_back(name);
    if (type != STT_OBJECT && type != kOldVariable) continue;
    if (section.starts_with(".nv.global")) symbols.variables.emplace_back(name);
    if (section == ".nv.constant3") symbols.constants.emplace_back(name);
  }
  return symbols;
}

}  // namespace surefuse::intercept
