// Dumps the launches of another program. Nothing says what their parameters mean, so every aligned word that
// is an allocation's address, or a texture's handle, names a buffer.
#pragma once

#include <functional>
#include <map>
#include <string>
#include <vector>

#include "intercept/gpu.h"
#include "runtime/observe/dump_writer.h"

namespace surefuse::intercept {

/// What a kernel is called in the names of files: its symbol, cut short with a hash if that is too long.
std::string file_stem_of(const std::string& symbol);

class Dumper {
 public:
  /// Calls `run`, and writes what the launch names. Nothing is written if the kernel fails.
  void dump(runtime::DumpWriter& writer, std::int64_t number, Gpu& gpu, const Launch& launch,
            const std::function<void()>& run);

 private:
  std::vector<NewFile> code_files(const files::DumpedLaunch& launch, Module& module);

  /// By kernel, the hashes of its different bodies, as a JIT compiler makes them.
  std::map<std::string, std::vector<std::uint64_t>> versions_;
};

}  // namespace surefuse::intercept
