#include "backend/cuda/nvrtc.h"

#include <algorithm>
#include <filesystem>

#include "backend/library.h"
#include "support/environment.h"
#include "support/files.h"
#include "support/process.h"

struct _nvrtcProgram;

namespace surefuse::backend {
namespace {

using Handle = _nvrtcProgram*;

constexpr const char* kLibraries[] = {"libnvrtc.so.13", "libnvrtc.so.12"};
constexpr int kOpenMode = RTLD_NOW | RTLD_LOCAL;

std::vector<std::string> entries_starting_with(const std::string& folder, std::string_view prefix) {
  std::vector<std::string> paths;
  try {
    for (const std::string& name : list_folder(folder)) {
      if (name.starts_with(prefix)) paths.push_back(formatted("{}/{}", folder, name));
    }
  } catch (const Error&) {
    return {};  // a folder that is missing or closed to us holds nothing that we can use
  }
  return paths;
}

/// Where CUDA toolkits and Python environments are installed.
std::vector<std::string> installation_prefixes() {
  std::vector<std::string> prefixes;
  for (const char* variable : {"CUDA_HOME", "CUDA_PATH", "VIRTUAL_ENV", "CONDA_PREFIX"}) {
    if (const auto prefix = environment_variable(variable)) prefixes.push_back(*prefix);
  }
  std::error_code ignored;
  prefixes.push_back(folder_of(std::filesystem::read_symlink("/proc/self/exe", ignored)) + "/..");
  for (const std::string& folder : path_folders()) prefixes.push_back(folder + "/..");
  if (const auto home = environment_variable("HOME")) prefixes.push_back(*home + "/.local");
  prefixes.emplace_back("/usr/local/cuda");
  return prefixes;
}

std::vector<std::string> library_folders(const std::string& prefix) {
  std::vector<std::string> folders{prefix + "/lib64", prefix + "/lib"};
  for (const std::string& python : entries_starting_with(prefix + "/lib", "python3")) {
    for (const char* packages : {"site-packages", "dist-packages"}) {
      for (const char* wheel : {"cu13", "cuda_nvrtc"}) {
        folders.push_back(formatted("{}/{}/nvidia/{}/lib", python, packages, wheel));
      }
    }
  }
  return folders;
}

void* open_file(const std::string& path) {
  // NVRTC opens its built-ins by name when it first compiles, and the loader does not look in this folder.
  for (const std::string& builtins : entries_starting_with(folder_of(path), "libnvrtc-builtins.so.")) {
    dlopen(builtins.c_str(), kOpenMode);
  }
  void* library = dlopen(path.c_str(), kOpenMode);
  if (library == nullptr) fail("cannot load NVRTC: {}", loader_error());
  return library;
}

void* open_library() {
  if (const auto path = environment_variable("SUREFUSE_NVRTC")) {
    if (!is_file(*path)) fail("cannot find the NVRTC library '{}' that SUREFUSE_NVRTC names", *path);
    return open_file(*path);
  }
  for (const int mode : {kOpenMode | RTLD_NOLOAD, kOpenMode}) {
    for (const char* name : kLibraries) {
      if (void* library = dlopen(name, mode)) return library;
    }
  }
  for (const std::string& prefix : installation_prefixes()) {
    for (const std::string& folder : library_folders(prefix)) {
      for (const char* name : kLibraries) {
        const std::string path = formatted("{}/{}", folder, name);
        if (is_file(path)) return open_file(path);
      }
    }
  }
  fail(
      "CUDA kernels need NVRTC, and neither {} nor {} was found; install the CUDA toolkit or run "
      "'pip install nvidia-cuda-nvrtc', or name the library in SUREFUSE_NVRTC",
      kLibraries[0], kLibraries[1]);
}

}  // namespace

struct Nvrtc::Functions {
  explicit Functions(void* library) {
    const auto bind = [&](auto& function, const char* symbol) {
      bind_function(function, library, symbol, "the NVRTC library");
    };
    bind(get_version, "nvrtcVersion");
    bind(error_string, "nvrtcGetErrorString");
    bind(architecture_count, "nvrtcGetNumSupportedArchs");
    bind(architectures, "nvrtcGetSupportedArchs");
    bind(create, "nvrtcCreateProgram");
    bind(destroy, "nvrtcDestroyProgram");
    bind(compile, "nvrtcCompileProgram");
    bind(log.size, "nvrtcGetProgramLogSize");
    bind(log.bytes, "nvrtcGetProgramLog");
    bind(ptx.size, "nvrtcGetPTXSize");
    bind(ptx.bytes, "nvrtcGetPTX");
    bind(cubin.size, "nvrtcGetCUBINSize");
    bind(cubin.bytes, "nvrtcGetCUBIN");

    check(get_version(&major, &minor));
    Dl_info found{};
    if (dladdr(reinterpret_cast<void*>(get_version), &found) != 0) path = found.dli_fname;
  }

  void check(int result) const {
    if (result != 0) fail("NVRTC failed: {}", error_string(result));
  }

  struct Product {
    int (*size)(Handle, std::size_t*) = nullptr;
    int (*bytes)(Handle, char*) = nullptr;
  };

  std::string read(const Product& product, Handle program) const {
    std::size_t size = 0;
    check(product.size(program, &size));
    std::string bytes(size, '\0');
    if (size > 0) check(product.bytes(program, bytes.data()));
    return bytes;
  }

  std::string read_text(const Product& product, Handle program) const {
    std::string text = read(product, program);
    text.resize(std::min(text.size(), text.find('\0')));
    return text;
  }

  int (*get_version)(int*, int*) = nullptr;
  const char* (*error_string)(int) = nullptr;
  int (*architecture_count)(int*) = nullptr;
  int (*architectures)(int*) = nullptr;
  int (*create)(Handle*, const char*, const char*, int, const char* const*, const char* const*) = nullptr;
  int (*destroy)(Handle*) = nullptr;
  int (*compile)(Handle, int, const char* const*) = nullptr;
  Product log;
  Product ptx;
  Product cubin;

  int major = 0;
  int minor = 0;
  std::string path;
};

Nvrtc::Nvrtc() : functions_(std::make_shared<const Functions>(open_library())) {
  if (functions_->major < 12) fail("'{}' is NVRTC {}, and 12.0 or later is needed", path(), version());
}

std::string Nvrtc::version() const { return formatted("{}.{}", functions_->major, functions_->minor); }
int Nvrtc::version_number() const { return 100 * functions_->major + functions_->minor; }
const std::string& Nvrtc::path() const { return functions_->path; }

bool Nvrtc::supports(const std::string& architecture) const {
  int count = 0;
  functions_->check(functions_->architecture_count(&count));
  std::vector<int> known(count);
  functions_->check(functions_->architectures(known.data()));
  return std::any_of(known.begin(), known.end(),
                     [&](int number) { return architecture == formatted("sm_{}", number); });
}

Nvrtc::Result Nvrtc::compile(const std::string& file_name, const std::string& source,
                             const std::vector<std::string>& flags) const {
  const Functions& nvrtc = *functions_;
  Handle program = nullptr;
  nvrtc.check(nvrtc.create(&program, source.c_str(), file_name.c_str(), 0, nullptr, nullptr));
  const std::unique_ptr<Handle, int (*)(Handle*)> owner(&program, nvrtc.destroy);

  std::vector<const char*> options;
  options.reserve(flags.size());
  for (const std::string& flag : flags) options.push_back(flag.c_str());
  const int result = nvrtc.compile(program, static_cast<int>(options.size()), options.data());
  std::string log = nvrtc.read_text(nvrtc.log, program);
  if (result != 0) fail("NVRTC cannot compile {} ({}):\n{}", file_name, nvrtc.error_string(result), log);
  return {nvrtc.read_text(nvrtc.ptx, program), nvrtc.read(nvrtc.cubin, program), std::move(log)};
}

}  // namespace surefuse::backend
