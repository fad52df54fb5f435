#include "backend/cuda/cuda_compiler.h"

#include <sstream>

#include "backend/cuda/nvrtc.h"
#include "backend/flags.h"
#include "support/error.h"

namespace surefuse::backend {
namespace {

/// The 12 of "Used 12 registers", for the unit " registers".
std::optional<int> number_before(const std::string& line, std::string_view unit) {
  const std::size_t end = line.find(unit);
  if (end == std::string::npos || end == 0) return std::nullopt;
  const std::size_t begin = line.find_last_not_of("0123456789", end - 1) + 1;
  if (begin == end) return std::nullopt;
  return std::stoi(line.substr(begin, end - begin));
}

/// Takes the figures out of the assembler's report, and leaves only warnings in the log.
void read_log(const std::string& log, Compiled& compiled) {
  std::istringstream lines(log);
  for (std::string line; std::getline(lines, line);) {
    if (const auto spilled = number_before(line, " bytes spill stores")) {
      compiled.spill_bytes = compiled.spill_bytes.value_or(0) + *spilled;
    } else if (line.starts_with("ptxas info")) {
      if (const auto registers = number_before(line, " registers")) compiled.registers = registers;
    } else if (!line.empty()) {
      compiled.log += line + "\n";
    }
  }
}

/// NVRTC puts the working directory before the file's name in the line information.
void drop_source_folder(std::string& ptx, const std::string& file_name) {
  const std::size_t slash = ptx.rfind("/" + file_name + "\"\n");
  if (slash == std::string::npos) return;
  const std::size_t quote = ptx.find('"', ptx.rfind('\n', slash) + 1);
  if (quote < slash) ptx.erase(quote + 1, slash - quote);
}

/// A binary runs on the later GPUs of its own major version.
bool binary_runs_on(int gpu, int compiled_for) { return gpu / 10 == compiled_for / 10; }

class CudaCompiler final : public Compiler {
 public:
  explicit CudaCompiler(const plan::Target& target)
      : wanted_(plan::capability_of(target.name)), suffix_(target.name.ends_with('a') ? "a" : "") {
    if (nearest_ == 0) {
      fail(
          "NVRTC {} ({}) cannot compile for {}, which is too old for it; run 'pip install "
          "nvidia-cuda-nvrtc-cu12', or name an earlier one in SUREFUSE_NVRTC",
          nvrtc_.version(), nvrtc_.path(), target.name);
    }
  }

  std::string version() const override { return "NVRTC " + nvrtc_.version(); }

  std::vector<std::string> flags(Format format) const override {
    std::vector<std::string> flags = flags_for(Toolchain::Nvrtc, format, nvrtc_.version_number());
    // For a virtual architecture NVRTC stops at PTX.
    const char* kind = format == Format::Ptx ? "compute" : "sm";
    flags.insert(flags.begin(), formatted("--gpu-architecture={}_{}{}", kind, nearest_, suffix_));
    return flags;
  }

  Compiled compile(const std::string& name, const std::string& source, Format format) const override {
    if (format == Format::Source) return {source};
    if (format == Format::Binary && !binary_runs_on(wanted_, nearest_)) {
      fail("NVRTC {} ({}) cannot compile for sm_{}, except to PTX; name a later one in SUREFUSE_NVRTC",
           nvrtc_.version(), nvrtc_.path(), wanted_);
    }
    Nvrtc::Result result = nvrtc_.compile(name + ".cu", source, flags(format));
    Compiled compiled{std::move(format == Format::Ptx ? result.ptx : result.cubin)};
    if (format == Format::Ptx) drop_source_folder(compiled.code, name + ".cu");
    read_log(result.log, compiled);
    return compiled;
  }

 private:
  int wanted_;
  std::string_view suffix_;
  Nvrtc nvrtc_{wanted_};
  int nearest_ = nvrtc_.nearest_capability(wanted_);
};

}  // namespace

Format format_for_driver(const plan::Target& target) {
  const int capability = plan::capability_of(target.name);
  try {
    const int nearest = Nvrtc(capability).nearest_capability(capability);
    return binary_runs_on(capability, nearest) ? Format::Binary : Format::Ptx;
  } catch (const Error&) {
    return Format::Binary;  // with no compiler, that is what an imported cache holds
  }
}

std::unique_ptr<Compiler> open_cuda_compiler(const plan::Target& target) {
  return std::make_unique<CudaCompiler>(target);
}

}  // namespace surefuse::backend
