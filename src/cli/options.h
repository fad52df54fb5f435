// What the command line asked for, and the subcommands that act on it.
#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "cli/command.h"

namespace surefuse::cli {

/// Strings are as they were typed, and empty where an option was not given.
struct Options {
  std::string program;
  std::vector<std::string> dims;
  std::vector<std::string> inputs;
  std::string seed;
  std::string device;
  std::string target;
  std::string math = "default";
  bool no_fma = false;
  bool json = false;

  bool verify = false;             // run
  std::string out;                 // run, emit
  std::string format = "source";   // emit
  std::string repeats = "10";      // bench
  std::vector<std::string> words;  // the positional arguments of a command that takes several

  std::array<std::string, 2> folders;  // diff-code, diff-dumps, replay
  std::string html;                    // diff-code
  std::string kernel;                  // diff-dumps, replay
  bool quiet = false;                  // diff-dumps
  std::string launch;                  // replay
  std::string with;                    // replay
  std::string runs = "5";              // determinism

  struct Check {
    std::string file;
    std::string kernel;
    std::string grid;
    std::string tile;
    std::string block;
    std::string cluster;
    std::string shared = "0";
    std::optional<std::string> arguments;
    std::string rtol;
    std::string atol;
    std::vector<std::string> include_folders;
    std::vector<std::string> definitions;
    std::vector<std::string> flags;
    std::string input_kinds;
    std::vector<std::string> allowed;
    bool log = false;
    std::string html;
  } check;
};

using Subcommand = Status (*)(const Options&, const Console&);

Status run(const Options& options, const Console& console);
Status bench(const Options& options, const Console& console);
Status explain(const Options& options, const Console& console);
Status emit_code(const Options& options, const Console& console);
Status check(const Options& options, const Console& console);
Status simulate(const Options& options, const Console& console);
Status capture(const Options& options, const Console& console);
Status diff_code(const Options& options, const Console& console);
Status determinism(const Options& options, const Console& console);
Status diff_dumps(const Options& options, const Console& console);
Status replay(const Options& options, const Console& console);
Status manage_cache(const Options& options, const Console& console);
Status doctor(const Options& options, const Console& console);

/// Fills `options`. Returns null if it has printed the help or the version; throws an `Error` for bad usage.
Subcommand parse_command_line(const std::vector<std::string>& arguments, Options& options,
                              const Console& console);

}  // namespace surefuse::cli
