#include "backend/cpu/host_compiler.h"

#include <iterator>
#include <map>
#include <mutex>
#include <sstream>

#include "backend/flags.h"
#include "support/environment.h"
#include "support/error.h"
#include "support/files.h"
#include "support/fork.h"
#include "support/process.h"

namespace surefuse::backend {
namespace {

using Command = std::vector<std::string>;

/// One program, whose path may hold spaces, or else words such as "ccache g++".
Command parse_command(const char* variable, const std::string& text) {
  if (find_program(text)) return {text};
  std::istringstream words(text);
  Command command(std::istream_iterator<std::string>(words), {});
  if (command.empty() || !find_program(command[0])) {
    fail("cannot find the C++ compiler '{}' that {} names", text, variable);
  }
  return command;
}

Command find_compiler() {
  for (const char* variable : {"SUREFUSE_CXX", "CXX"}) {
    if (const auto text = environment_variable(variable)) return parse_command(variable, *text);
  }
  for (const char* name : {"c++", "g++", "clang++"}) {
    if (const auto path = find_program(name)) return {*path};
  }
  fail(
      "CPU kernels need a C++ compiler, and PATH has no c++, g++ or clang++; "
      "install one (apt install g++), or name it in SUREFUSE_CXX");
}

class HostCompiler final : public Compiler {
 public:
  /// A process asks each compiler once, since that takes longer than loading a kernel from the cache.
  std::string version() const override {
    static Mutex mutex;
    static std::map<std::pair<Command, std::vector<std::string>>, std::string> versions;
    const std::pair key(command_, path_folders());
    const std::lock_guard lock(mutex);
    std::string& version = versions[key];
    if (version.empty()) {
      const std::string output = run({"--version"}, "to give its version");
      version = output.substr(0, output.find('\n'));
    }
    return version;
  }

  std::vector<std::string> flags(Format format) const override {
    std::vector<std::string> flags = flags_for(Toolchain::Host, format);
    const std::string name = version();
    if (name.find("clang version") != std::string::npos) return flags;
    for (std::string& flag : flags_for(name.starts_with("Intel") ? Toolchain::Intel : Toolchain::Gcc, format))
      flags.push_back(std::move(flag));
    return flags;
  }

  Compiled compile(const std::string& name, const std::string& source, Format format) const override {
    if (format == Format::Source) return {source};
    const TemporaryFolder folder;
    const std::string input = folder / "kernel.cpp";
    const std::string output = folder / formatted("kernel.{}", file_extension(plan::Target{}, format));
    write_file(input, source);

    Command arguments = flags(format);
    arguments.insert(arguments.begin(), {input, "-o", output});
    std::string log = run(arguments, "to compile " + name);
    if (!is_file(output)) fail("'{}' made no library of {}", join(command_, " "), name);
    return {read_file(output), std::move(log)};
  }

 private:
  std::string run(const Command& arguments, const std::string& job) const {
    Command command = command_;
    command.insert(command.end(), arguments.begin(), arguments.end());
    const ProcessResult result = run_process(command);
    if (result.status == 0) return result.output;
    check_not_interrupted(result, command[0]);
    fail("'{}' failed {} ({}){}{}", join(command_, " "), job, describe_ending(result),
         result.output.empty() ? "" : ":\n", result.output);
  }

  Command command_ = find_compiler();
};

}  // namespace

std::unique_ptr<Compiler> open_host_compiler() { return std::make_unique<HostCompiler>(); }

}  // namespace surefuse::backend
