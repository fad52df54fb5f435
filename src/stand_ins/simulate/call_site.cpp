#include "stand_ins/simulate/call_site.h"

#include <dlfcn.h>
#include <execinfo.h>
#include <link.h>

#include <algorithm>
#include <array>
#include <filesystem>
#include <map>
#include <sstream>
#include <vector>

#include "support/format.h"
#include "support/process.h"

namespace surefuse::intercept {
namespace {

constexpr std::size_t kMostLines = 3;

/// Not a header of CUDA or of the system, nor a stub that nvcc wrote.
bool is_programs_own(const std::string& line) {
  const auto has = [&](std::string_view part) { return line.find(part) != std::string::npos; };
  return !has("?") && !line.ends_with(":0") && !has("/include/") && !has(".stub.c") && !has("addr2line");
}

/// The innermost first.
std::vector<std::string> lines_at(const std::string& addr2line, const link_map& object, const void* address) {
  std::error_code hidden;
  const std::string file = *object.l_name != '\0'
                               ? object.l_name
                               : std::filesystem::read_symlink("/proc/self/exe", hidden).string();
  // The call is just before the address that it returns to.
  const std::string offset =
      formatted("{:#x}", reinterpret_cast<std::uintptr_t>(address) - object.l_addr - 1);
  std::istringstream output(run_process({addr2line, "--inlines", "--exe", file, offset}).output);
  std::vector<std::string> lines;
  for (std::string line; std::getline(output, line);) {
    if (is_programs_own(line)) lines.push_back(line.substr(0, line.find(" (discriminator")));
  }
  return lines;
}

const link_map* object_at(const void* address) {
  Dl_info info{};
  void* object = nullptr;
  return dladdr1(address, &info, &object, RTLD_DL_LINKMAP) != 0 ? static_cast<const link_map*>(object)
                                                                : nullptr;
}

}  // namespace

std::string describe_call_site() {
  static const std::optional<std::string> addr2line = find_program("addr2line");
  static auto& known = *new std::map<const void*, std::vector<std::string>>;
  std::array<void*, 48> frames{};
  const int count = addr2line ? backtrace(frames.data(), frames.size()) : 0;
  const link_map* own = object_at(frames[0]);
  std::vector<std::string> lines;
  for (int i = 0; i < count && lines.size() < kMostLines; ++i) {
    const link_map* object = object_at(frames[i]);
    if (object == nullptr || object == own || std::string_view(object->l_name).ends_with("/libc.so.6"))
      continue;
    const auto [entry, is_new] = known.try_emplace(frames[i]);
    if (is_new) entry->second = lines_at(*addr2line, *object, frames[i]);
    lines.insert(lines.end(), entry->second.begin(), entry->second.end());
  }
  lines.resize(std::min(lines.size(), kMostLines));
  return join(lines, ", from ");
}

}  // namespace surefuse::intercept
