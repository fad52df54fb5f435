// Chooses the device helpers that a kernel needs.
//
// The files under device/ are embedded by the build. A line `//: NAME...` starts a piece that defines those
// names; it needs every piece whose name it mentions outside comments. `//: NAME if f64` starts one that is
// left out of kernels with no such value, which suits a function with an overload for each precision.
#pragma once

#include <functional>
#include <initializer_list>
#include <map>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace surefuse::emit {

struct EmbeddedFile {
  std::string_view path;  // below device/
  std::string_view text;
};

/// Sorted by path. The build generates the definition.
std::span<const EmbeddedFile> device_files();

class HelperLibrary {
 public:
  /// A name that an earlier folder defines hides that name in the later ones.
  explicit HelperLibrary(std::initializer_list<std::string_view> folders);

  bool defines(std::string_view name) const { return definitions_.contains(name); }

  /// The pieces that `code` needs, each after those that it needs itself. `dtypes` are those in the kernel.
  std::string needed_by(std::string_view code, std::span<const std::string_view> dtypes) const;

 private:
  struct Piece {
    std::vector<std::string_view> names;
    std::string_view condition;
    std::string_view text;
  };

  static std::vector<Piece> cut(std::string_view file);
  std::vector<int> mentioned_in(std::string_view code) const;

  std::vector<Piece> pieces_;
  std::map<std::string_view, std::vector<int>, std::less<>> definitions_;
};

}  // namespace surefuse::emit
