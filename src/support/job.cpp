#include "support/job.h"

#include <unistd.h>

#include <array>
#include <ctime>
#include <filesystem>
#include <iterator>
#include <sstream>

#include "support/environment.h"
#include "support/error.h"
#include "support/files.h"
#include "support/numbers.h"

namespace surefuse {
namespace {

/// Each launcher's variables for the rank and for the number of ranks. An inner launcher comes first.
constexpr std::array<std::array<const char*, 2>, 4> kLaunchers{
    {{"RANK", "WORLD_SIZE"},
     {"OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE"},
     {"PMI_RANK", "PMI_SIZE"},
     {"SLURM_PROCID", "SLURM_STEP_NUM_TASKS"}}};

std::optional<std::uint64_t> number_in(const char* variable) {
  return parse_number<std::uint64_t>(environment_variable(variable).value_or(""));
}

struct Process {
  std::string folder;  // under /proc
  std::string parent;
  std::chrono::duration<double> start{};  // since the boot
};

/// Nothing if it has ended, or is hidden from us.
std::optional<std::string> read_proc(const std::string& path) {
  try {
    return read_file(path);
  } catch (const Error&) {
    return std::nullopt;
  }
}

std::optional<Process> find_process(const std::string& id) {
  constexpr std::size_t kParent = 1;  // among the fields that follow the name, which may hold spaces
  constexpr std::size_t kStart = 19;
  const std::string status = read_proc(formatted("/proc/{}/stat", id)).value_or("");
  std::istringstream stream(status.substr(status.rfind(')') + 1));
  const std::vector<std::string> fields(std::istream_iterator<std::string>(stream), {});
  const auto ticks = fields.size() > kStart ? parse_number<std::int64_t>(fields[kStart]) : std::nullopt;
  if (!ticks) return std::nullopt;
  return Process{"/proc/" + id, fields[kParent],
                 std::chrono::duration<double>(static_cast<double>(*ticks + 1) /
                                               static_cast<double>(sysconf(_SC_CLK_TCK)))};
}

bool is_in_job(const Process& parent, const Process& child, const char* variable) {
  std::error_code hidden;
  if (std::filesystem::equivalent(parent.folder + "/exe", child.folder + "/exe", hidden)) return true;
  std::istringstream environment(read_proc(parent.folder + "/environ").value_or(""));
  const std::string setting = formatted("{}={}", variable, environment_variable(variable).value_or(""));
  for (std::string entry; std::getline(environment, entry, '\0');) {
    if (entry == setting) return true;
  }
  return false;
}

}  // namespace

std::optional<std::uint64_t> rank_in_job() {
  for (const auto& [rank, count] : kLaunchers) {
    if (number_in(rank) && number_in(count) > 1) return number_in(rank);
  }
  return std::nullopt;
}

std::chrono::system_clock::time_point start_of_job(const char* variable) {
  using namespace std::chrono;
  std::optional<Process> first = find_process("self");
  if (!first) return system_clock::now();
  while (std::optional<Process> parent = find_process(first->parent)) {
    if (!is_in_job(*parent, *first, variable)) break;
    first = std::move(parent);
  }
  timespec uptime{};
  clock_gettime(CLOCK_BOOTTIME, &uptime);
  const auto age = seconds(uptime.tv_sec) + nanoseconds(uptime.tv_nsec) - first->start;
  return system_clock::now() - duration_cast<system_clock::duration>(age);
}

}  // namespace surefuse
