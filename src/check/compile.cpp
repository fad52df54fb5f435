#include "check/compile.h"

#include <algorithm>

#include "backend/cuda/nvrtc.h"
#include "check/launch.h"
#include "support/error.h"
#include "support/files.h"
#include "support/numbers.h"
#include "support/process.h"

namespace surefuse::check {
namespace {

// NVRTC has no standard library. This is the part of it that kernels use, and that nvcc gives unasked.
// The 64-bit types are `long long`, since CUB's headers declare them so again.
constexpr std::string_view kStandardNames = R"(#pragma once
typedef signed char int8_t;
typedef short int16_t;
typedef int int32_t;
typedef long long int64_t;
typedef unsigned char uint8_t;
typedef unsigned short uint16_t;
typedef unsigned uint32_t;
typedef unsigned long long uint64_t;
typedef int64_t intptr_t;
typedef uint64_t uintptr_t;
typedef unsigned short ushort;
typedef unsigned uint;
namespace std {
using ::int8_t, ::int16_t, ::int32_t, ::int64_t, ::uint8_t, ::uint16_t, ::uint32_t, ::uint64_t;
using ::intptr_t, ::uintptr_t, ::size_t, ::ptrdiff_t;
}
#define INFINITY (1.0f / 0.0f)
#define NAN __int_as_float(0x7fffffff)
#define M_E 2.7182818284590452354
#define M_LOG2E 1.4426950408889634074
#define M_LN2 0.69314718055994530942
#define M_PI 3.14159265358979323846
#define M_2_SQRTPI 1.12837916709551257390
#define M_SQRT2 1.41421356237309504880
#define M_SQRT1_2 0.70710678118654752440
#define FLT_MAX 3.40282347e+38f
#define FLT_MIN 1.17549435e-38f
#define FLT_EPSILON 1.19209290e-07f
#define DBL_MAX 1.7976931348623157e+308
#define DBL_MIN 2.2250738585072014e-308
#define DBL_EPSILON 2.2204460492503131e-16
#define INT_MAX 2147483647
#define INT_MIN (-INT_MAX - 1)
#define UINT_MAX 4294967295u
#define INT32_MAX INT_MAX
#define INT32_MIN INT_MIN
#define UINT32_MAX UINT_MAX
#define INT64_MAX 9223372036854775807ll
#define INT64_MIN (-INT64_MAX - 1)
#define UINT64_MAX 18446744073709551615ull
)";

constexpr std::string_view kDriverHeader = R"(#pragma once
typedef struct alignas(64) CUtensorMap_st { unsigned long long opaque[16]; } CUtensorMap;
)";

constexpr std::string_view kStandardHeaders[] = {
    "cassert", "assert.h", "cfloat",  "float.h",  "climits", "limits.h", "cmath",         "math.h",
    "cstddef", "stddef.h", "cstdint", "stdint.h", "cstdio",  "stdio.h",  "cuda_runtime.h"};

// These flags are spelled alike for both compilers.

bool is_for_preprocessor(const std::string& flag) {
  return flag.size() > 2 && (flag.starts_with("-I") || flag.starts_with("-D") || flag.starts_with("-U"));
}

std::vector<std::string> code_flags(const Source& source, const std::string& architecture, Build build) {
  std::vector<std::string> flags{"--gpu-architecture=" + architecture, "--disable-warnings",
                                 build == Build::AsWritten ? "--device-debug" : "--generate-line-info"};
  for (const std::string& flag : source.flags) {
    // nvcc hands its arguments to a shell.
    const bool is_plain = flag.find_first_of(" \t\r\n\"'`$\\;&|<>(){}[]*?!#~") == std::string::npos;
    if (!flag.starts_with('-') || (!is_plain && !is_for_preprocessor(flag)))
      fail("a compiler's flag is one plain word, such as --use_fast_math or -std=c++14, but got '{}'", flag);
    if (flag.starts_with("-arch") || flag.starts_with("--gpu-architecture") || flag.starts_with("-gencode"))
      fail("the architecture comes from the target, and not from the flag {}", flag);
    // NVRTC has no flags for the host's optimizer, which changes nothing here.
    if (!is_for_preprocessor(flag) && !flag.starts_with("-O")) flags.push_back(flag);
  }
  return flags;
}

/// Of two failures, the one with fewer complaints is likelier to be under the standard that the author meant.
template <class Compile>
auto in_some_standard(std::vector<std::string> flags, Compile compile) {
  const auto is_standard = [](const std::string& flag) {
    return flag.starts_with("-std") || flag.starts_with("--std");
  };
  if (std::any_of(flags.begin(), flags.end(), is_standard)) return compile(flags);
  try {
    return compile(flags);
  } catch (const Error& first) {
    flags.emplace_back("--std=c++20");
    try {
      return compile(flags);
    } catch (const Error& second) {
      if (std::string_view(second.what()).size() < std::string_view(first.what()).size()) throw;
    }
    throw;
  }
}

std::vector<std::string> preprocessor_flags(const Source& source) {
  std::vector<std::string> flags{"-I" + folder_of(source.name)};
  for (const std::string& folder : source.include_folders) flags.push_back("-I" + folder);
  for (const std::string& definition : source.definitions) flags.push_back("-D" + definition);
  std::copy_if(source.flags.begin(), source.flags.end(), std::back_inserter(flags), is_for_preprocessor);
  return flags;
}

backend::Nvrtc::Result compile_with_nvrtc(const Source& source, std::vector<std::string> flags) {
  const backend::Nvrtc nvrtc;
  const TemporaryFolder headers;
  for (const std::string_view name : kStandardHeaders) write_file(headers / name, "");
  write_file(headers / "cuda.h", kDriverHeader);
  write_file(headers / "standard_names.h", kStandardNames);
  for (const std::string& flag : preprocessor_flags(source)) flags.push_back(flag);
  flags.push_back("--pre-include=" + headers / "standard_names.h");
  // A toolkit, and a Python environment too, has its headers beside its libraries.
  const std::string toolkit = folder_of(nvrtc.path()) + "/../include";
  for (const std::string& folder : {headers.path(), toolkit, toolkit + "/cccl"})
    flags.push_back("-I" + folder);
  return in_some_standard(std::move(flags), [&](const std::vector<std::string>& all) {
    return nvrtc.compile(source.name, source.text, all);
  });
}

std::string in_quotes(std::string_view text) {
  std::string result = "\"";
  for (const char character : text) {
    if (character == '"' || character == '\\') result += '\\';
    result += character;
  }
  return result + '"';
}

/// nvcc hands its arguments to a shell, so all that the user has named goes in files.
std::string compile_with_nvcc(const std::string& nvcc, const Source& source, std::vector<std::string> command,
                              const char* phase) {
  const TemporaryFolder folder;
  std::string name = source.name;  // nvcc writes it into the PTX without escapes
  std::erase_if(name,
                [](char character) { return character == '"' || character == '\\' || character == '\n'; });
  write_file(folder / "kernel.cu", formatted("#line 1 \"{}\"\n{}", name, source.text));
  write_file(folder / "flags", join(preprocessor_flags(source), "\n", in_quotes));
  command.push_back("--compiler-options=@" + folder / "flags");
  command.insert(command.begin(), {nvcc, phase, folder / "kernel.cu", "-o", folder / "kernel.out"});
  return in_some_standard(std::move(command), [&](const std::vector<std::string>& all) {
    const ProcessResult result = run_process(all);
    if (result.status != 0) fail("nvcc cannot compile {}:\n{}", source.name, result.output);
    return read_file(folder / "kernel.out");
  });
}

/// PTX for a virtual architecture such as "compute_90", and a cubin for a real one.
std::string compile_for(Source source, const std::string& architecture, Build build) {
  for (std::size_t i = 0; i < source.text.size(); ++i) {
    if (source.text[i] == '\r' && source.text[i + 1] != '\n')
      source.text[i] = '\n';  // NVRTC knows no lone CR
  }
  const std::vector<std::string> flags = code_flags(source, architecture, build);
  const bool is_virtual = architecture.starts_with("compute");
  try {
    backend::Nvrtc::Result result = compile_with_nvrtc(source, flags);
    return std::move(is_virtual ? result.ptx : result.cubin);
  } catch (const Error& error) {
    const std::optional<std::string> nvcc = find_program("nvcc");
    if (nvcc) return compile_with_nvcc(*nvcc, source, flags, is_virtual ? "--ptx" : "--cubin");
    fail("{}\nA file with host code or the C++ library needs nvcc, and none is on PATH.", error.what());
  }
}

/// From the assembler's verbose report.
std::optional<std::uint32_t> registers_in(std::string_view log, const std::string& kernel) {
  constexpr std::string_view kUsed = "Used ";
  const std::size_t used = log.find(kUsed, log.find(formatted("entry function '{}'", kernel)));
  if (used == std::string_view::npos) return std::nullopt;
  log.remove_prefix(used + kUsed.size());
  return parse_number<std::uint32_t>(log.substr(0, log.find(' ')));
}

Code compile_source(const Request& request, const Source& source, const std::string& target) {
  const bool may_choose = target == "sm_90" && !request.device.starts_with("sim:");
  const auto needs_hopper = [&](std::string_view text) {
    constexpr std::string_view kSigns[] = {"wgmma.", "setmaxnreg.", "tensormap.replace"};
    return may_choose && std::any_of(std::begin(kSigns), std::end(kSigns),
                                     [&](std::string_view sign) { return text.find(sign) != text.npos; });
  };
  if (!needs_hopper(source.text)) {
    std::string ptx = compile_to_ptx(source, target, Build::Optimized);
    if (!needs_hopper(ptx)) return {source, request.kernel, target, std::move(ptx)};
  }
  return {source, request.kernel, "sm_90a", compile_to_ptx(source, "sm_90a", Build::Optimized)};
}

/// A variable that holds a kernel's address instantiates it, and in the PTX it shows the mangled name.
Code compile_instance(const Request& request, const std::string& target) {
  if (request.kernel.find_first_of(";{}#\"\\\r\n") != std::string::npos)
    fail("'{}' is not the name of a kernel", request.kernel);
  constexpr std::string_view kVariable = "surefuse_instance = ";
  Source source = request.source;
  source.text += formatted("\n\n__device__ auto* {}&{};\n", kVariable, request.kernel);
  Code code = compile_source(request, source, target);
  if (const std::size_t found = code.ptx.find(kVariable); found != std::string::npos) {
    const std::size_t begin = found + kVariable.size();
    code.kernel = code.ptx.substr(begin, code.ptx.find(';', begin) - begin);
  }
  return code;
}

}  // namespace

Code compile_request(const Request& request, const std::string& target) {
  const Source& source = request.source;
  if (source.language == Source::Language::Ptx) {
    if (!source.include_folders.empty() || !source.definitions.empty() || !source.flags.empty())
      fail("-I and -D are for CUDA source, as are a compiler's flags, and {} is PTX", source.name);
    const bool is_specific = target == "sm_90" && source.text.find("sm_90a") != std::string::npos;
    return {source, request.kernel, is_specific ? "sm_90a" : target, source.text};
  }
  if (!request.kernel.ends_with('>')) return compile_source(request, source, target);
  try {
    return compile_instance(request, target);
  } catch (const Error&) {
    // The name may lack the namespace of an instance that the file makes itself.
    Code code = compile_source(request, source, target);
    const sim::Module module(code.ptx);
    if (find_kernels(module, request.kernel).empty()) throw;
    return code;
  }
}

std::string compile_to_ptx(Source source, const std::string& architecture, Build build) {
  return compile_for(std::move(source), "compute" + architecture.substr(architecture.find('_')), build);
}

std::string compile_to_cubin(Source source, const std::string& architecture) {
  return compile_for(std::move(source), architecture, Build::Optimized);
}

std::optional<std::uint32_t> count_registers(const Source& source, const std::string& ptx,
                                             const std::string& kernel, const std::string& architecture) {
  if (const std::optional<std::string> ptxas = find_program("ptxas")) {
    const TemporaryFolder folder;
    write_file(folder / "kernel.ptx", ptx);
    const ProcessResult result =
        run_process({*ptxas, "--verbose", "--gpu-name=" + architecture, "--entry=" + kernel,
                     folder / "kernel.ptx", "-o", folder / "kernel.cubin"});
    check_not_interrupted(result, *ptxas);
    if (result.status == 0) return registers_in(result.output, kernel);
  }
  if (source.language != Source::Language::Cuda) return std::nullopt;
  std::vector<std::string> flags = code_flags(source, architecture, Build::Optimized);
  flags.emplace_back("--ptxas-options=-v");
  // A program from its cache has no report.
  if (backend::Nvrtc().version_number() >= 1209) flags.emplace_back("--no-cache");
  try {
    return registers_in(compile_with_nvrtc(source, flags).log, kernel);
  } catch (const Error&) {
    return std::nullopt;  // the source needs nvcc
  }
}

}  // namespace surefuse::check
