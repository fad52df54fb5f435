#include "intercept/log.h"

#include <fcntl.h>
#include <unistd.h>

#include <cerrno>
#include <cstdio>
#include <cstring>
#include <sstream>

#include "files/json.h"
#include "support/descriptor.h"
#include "support/environment.h"
#include "support/files.h"
#include "support/format.h"

namespace surefuse::intercept {

using files::Json;

Log::Log(const char* variable) : path_(environment_variable(variable)) {}

bool Log::append(std::string_view event, const Json& value) const {
  if (!path_) return true;
  const Descriptor file(open(path_->c_str(), O_WRONLY | O_APPEND | O_CLOEXEC));
  // A process may outlive the command, and then nobody listens.
  return file.is_open() ? file.write_all(files::on_one_line(Json::object({{event, value}})) + "\n")
                        : errno == ENOENT;
}

void Log::add(std::string_view event, const Json& value) const {
  if (!append(event, value))
    give_up(formatted("cannot write '{}': {}", path_.value_or(""), std::strerror(errno)));
}

void Log::give_up(const std::string& message) const {
  std::fflush(stdout);
  std::fprintf(stderr, "surefuse: error: %s\n", message.c_str());
  append("error", message);
  _exit(2);
}

Summary read_log(const std::string& path) {
  Summary summary;
  std::istringstream lines(read_file(path));
  // A last line without its end was being written when its process died.
  for (std::string line; std::getline(lines, line) && !lines.eof();) {
    const Json json = files::parse_json(line);
    summary.used_cuda = true;
    if (const Json* count = files::find_member(json, "launches"))
      summary.launches += files::as_integer(*count);
    if (const Json* count = files::find_member(json, "dumped")) summary.dumped += files::as_integer(*count);
    if (const Json* finding = files::find_member(json, "finding")) summary.findings.push_back(*finding);
    if (const Json* error = files::find_member(json, "error"))
      summary.errors.push_back(files::as_string(*error));
    if (const Json* folder = files::find_member(json, "dump"))
      summary.dump_folders.push_back(files::as_string(*folder));
  }
  return summary;
}

}  // namespace surefuse::intercept
