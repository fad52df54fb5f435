#include "runtime/observe/trace.h"

#include <fcntl.h>

#include <cerrno>
#include <sstream>

#include "support/descriptor.h"
#include "support/files.h"
#include "support/format.h"
#include "support/hash.h"

namespace surefuse::runtime {
namespace {

std::string digest(std::string_view bytes) { return formatted("{:016x}", stable_hash(bytes)); }
std::string log_in(const std::string& folder) { return folder + "/launches"; }

}  // namespace

std::string add_code_to_trace(const std::string& folder, const std::string& code,
                              const std::string& extension) {
  std::string name = digest(code) + extension;
  write_file(formatted("{}/{}", folder, name), code);
  return name;
}

void add_launch_to_trace(const std::string& folder, const CapturedLaunch& launch, const std::string& code) {
  std::string inputs;
  std::string results;
  for (std::size_t i = 0; i < launch.description.arguments.size(); ++i) {
    const files::DumpedArgument& argument = launch.description.arguments[i];
    inputs += formatted("{} [{}] ", argument.bits, join(argument.shape, " "));
    if (argument.updated_in_place) {
      inputs += digest(launch.earlier_contents[i]);
    } else if (!argument.is_written()) {
      inputs += digest(launch.contents[i]);
    }
    if (argument.is_written()) results += formatted(" {} {}", argument.name, digest(launch.contents[i]));
  }

  // One write to a file that is open for appending does not mix with those of other processes.
  const Descriptor log(open(log_in(folder).c_str(), O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0600));
  const std::string line =
      formatted("{} {} {}{}\n", launch.description.kernel, code, digest(inputs), results);
  if (!log.is_open() || !log.write_all(line)) fail_to("write", log_in(folder), errno);
}

std::vector<TracedLaunch> read_trace(const std::string& folder) {
  std::vector<TracedLaunch> launches;
  std::istringstream lines(is_file(log_in(folder)) ? read_file(log_in(folder)) : "");
  for (std::string line; std::getline(lines, line);) {
    std::istringstream words(line);
    TracedLaunch& launch = launches.emplace_back();
    words >> launch.kernel >> launch.code >> launch.inputs;
    for (std::string name, result; words >> name >> result;) launch.results.emplace_back(name, result);
  }
  return launches;
}

}  // namespace surefuse::runtime
