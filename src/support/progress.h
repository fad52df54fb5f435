// One line on a terminal that counts the jobs of all threads, once they have taken long. Nothing of it
// reaches a file or a pipe.
#pragma once

#include <cstddef>

namespace surefuse {

class CompileProgress {
 public:
  explicit CompileProgress(std::size_t kernels);
  ~CompileProgress();
  CompileProgress(const CompileProgress&) = delete;
  CompileProgress& operator=(const CompileProgress&) = delete;

  /// Any thread may call it.
  void finish_one();

 private:
  std::size_t left_;
};

}  // namespace surefuse
