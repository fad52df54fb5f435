// The interface that NVRTC and hipRTC share, but for the prefix of its functions' names.
#pragma once

#include <string>
#include <vector>

namespace surefuse::backend {

/// Any number of threads may use one at once.
class Rtc {
 public:
  /// `prefix` is "nvrtc" or "hiprtc"; `title` is for messages.
  Rtc(void* library, std::string prefix, std::string title);

  /// The file that was loaded.
  const std::string& path() const { return path_; }
  void check(int result) const;

  /// Calls the function whose name is the prefix and `name`.
  template <class... Arguments>
  int call(const std::string& name, Arguments... arguments) const {
    return reinterpret_cast<int (*)(Arguments...)>(find(name))(arguments...);
  }

  struct Result {
    std::vector<std::string> products;
    std::string log;
  };

  /// A product is named as in the function that gets it: "PTX", "CUBIN", "Code". Throws an `Error` that holds
  /// the log if the source or a flag is refused.
  Result compile(const std::string& file_name, const std::string& source,
                 const std::vector<std::string>& flags, const std::vector<std::string>& products) const;

 private:
  void* find(const std::string& name) const;
  std::string reason(int result) const;
  std::string read(const std::string& product, void* program) const;

  void* library_;
  std::string prefix_;
  std::string title_;
  std::string path_;
};

/// The text before its terminator, which both count in a size.
inline std::string without_terminator(const std::string& text) { return text.substr(0, text.find('\0')); }

}  // namespace surefuse::backend
