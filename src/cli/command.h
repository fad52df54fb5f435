// The `surefuse` command as a function, so that tests can call it in their own process.
#pragma once

#include <functional>
#include <string>
#include <string_view>
#include <vector>

namespace surefuse::cli {

/// The exit statuses, as `diff` has them.
enum class Status : int { Success = 0, Difference = 1, Trouble = 2 };

struct Console {
  std::function<void(std::string_view)> out;  // results
  std::function<void(std::string_view)> err;  // messages
  bool out_is_terminal = false;
  bool err_is_terminal = false;

  void note(std::string_view message) const { err("surefuse: note: " + std::string(message) + "\n"); }
};

/// `arguments` are those after the command's own name. Every failure becomes a message and a status.
Status run_command(const std::vector<std::string>& arguments, const Console& console);

}  // namespace surefuse::cli
