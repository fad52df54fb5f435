#include "cli/command.h"

#include <new>
#include <stdexcept>

#include "cli/options.h"
#include "support/error.h"

namespace surefuse::cli {
namespace {

Status complain(const Console& console, std::string message) {
  // A message with a place in a file has its own "error:", in the form that editors know.
  const std::size_t label = message.find(": error: ");
  const bool has_place = label < message.find('\n');
  if (!message.ends_with('\n')) message += '\n';
  console.err(has_place ? message : "surefuse: error: " + message);
  return Status::Trouble;
}

}  // namespace

Status run_command(const std::vector<std::string>& arguments, const Console& console) {
  constexpr const char* kNoMemory = "out of host memory; try smaller extents";
  try {
    Options options;
    const Subcommand subcommand = parse_command_line(arguments, options, console);
    return subcommand == nullptr ? Status::Success : subcommand(options, console);
  } catch (const std::bad_alloc&) {
    return complain(console, kNoMemory);
  } catch (const std::length_error&) {
    return complain(console, kNoMemory);
  } catch (const InternalError& error) {
    return complain(console,
                    formatted("{}\nThis is a fault in Surefuse, and not in your input.", error.what()));
  } catch (const std::exception& error) {
    return complain(console, error.what());
  }
}

}  // namespace surefuse::cli
