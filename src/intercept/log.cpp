#include "intercept/log.h"

#include <fcntl.h>
#include <unistd.h>

#include <cerrno>
#include <cstdio>
#include <cstring>
#include <sstream>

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
  return file.is_open() ? file.write_all(Json::object({{event, value}}).compact() + "\n") : errno == ENOENT;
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
    const Json json = Json::parse(line);
    summary.used_cuda = true;
    if (const Json* count = json.find("launches")) summary.launches += count->integer();
    if (const Json* count = json.find("dumped")) summary.dumped += count->integer();
    if (const Json* finding = json.find("finding")) summary.findings.push_back(*finding);
    if (const Json* error = json.find("error")) summary.errors.push_back(error->string());
    if (const Json* folder = json.find("dump")) summary.dump_folders.push_back(folder->string());
  }
  return summary;
}

}  // namespace surefuse::intercept
