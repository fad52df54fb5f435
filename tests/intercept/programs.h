// Builds the CUDA programs in programs/, each once, and runs them under the command.
#pragma once

#include "cli/fixture.h"

namespace surefuse::test {

inline std::string source_of(const std::string& name) {
  return name == "pipeline" ? "examples/cuda/pipeline.cu" : formatted("tests/intercept/programs/{}.cu", name);
}

inline std::string expected_output(const std::string& name) {
  return read_file(formatted("tests/intercept/programs/{}.expected", name));
}

inline bool has_gpu() { return cuda_device_names().size() > 1; }

class WithPrograms : public ::testing::Test, protected InScratchFolder {
 protected:
  // With only PTX, the assembler need not run.
  static constexpr const char* kFlags =
      "-cudart shared -lineinfo -g -gencode arch=compute_90,code=compute_90";

  void SetUp() override {
#if defined(__SANITIZE_ADDRESS__) || defined(__SANITIZE_THREAD__)
    GTEST_SKIP() << "a stand-in with a sanitizer cannot be loaded into a program without one";
#endif
    if (find_program("nvcc")) return;
    ASSERT_NE(environment_variable("CI"), "true") << "there is no nvcc";
    GTEST_SKIP() << "there is no nvcc";
  }

  /// Returns the path of what nvcc made.
  std::string built(const std::string& name, const std::string& flags = kFlags) const {
    static const TemporaryFolder folder;
    static std::map<std::pair<std::string, std::string>, std::string> paths;
    const auto [entry, is_new] =
        paths.try_emplace({name, flags}, folder / formatted("{}{}", name, paths.size()));
    if (is_new) {
      EXPECT_THAT(
          run_process(words(formatted("nvcc -std=c++20 {} {} -o {}", flags, source_of(name), entry->second))),
          succeeds());
    }
    return entry->second;
  }

  /// With its argument, if it has one.
  std::string command_of(const std::string& name) const {
    return name == "driver" ? formatted("{} {}", built(name), built(name, "-fatbin -arch=compute_90"))
                            : built(name);
  }

  ProcessResult simulate(const std::string& command, const std::string& variables = "") const {
    return process(variables, "simulate -- " + command);
  }
};

}  // namespace surefuse::test
