#include "intercept/replacement.h"

#include <algorithm>
#include <cstring>

#include "check/compile.h"
#include "check/launch.h"
#include "intercept/bytes.h"
#include "intercept/dumper.h"
#include "support/files.h"

namespace surefuse::intercept {
namespace {

/// What a launch file leaves out is as the program gave it.
constexpr int kAsGiven = -1;

Code read_code(const std::string& path, Gpu& gpu) {
  if (!Replacement::can_load(path)) fail("it must be a .cu, .ptx, .cubin or .fatbin file");
  if (path.ends_with(".ptx")) return {read_text_file(path)};
  if (!path.ends_with(".cu")) return code_in(read_file(path), gpu.capability());
  const check::Source source{path, read_text_file(path)};
  const std::string target = formatted("sm_{}{}", gpu.capability(), gpu.capability() >= 90 ? "a" : "");
  if (gpu.is_simulated()) return {check::compile_to_ptx(source, target, check::Build::Optimized)};
  return {{}, check::compile_to_cubin(source, target)};
}

/// A formula may use a parameter of 4 or 8 bytes, as an integer that is named as in a dump.
runtime::LaunchFile launches_beside(const std::string& path, const Kernel& original) {
  runtime::GeneratedKernel kernel{{original.name, kAsGiven, kAsGiven}};
  for (const auto [offset, size] : original.parameters)
    kernel.parameters.push_back(
        {formatted("arg{:03}", offset), size == 4 ? DType::I32 : DType::I64, size != 4 && size != 8, offset});
  return runtime::launch_file_beside(path, kernel);
}

/// The function of the original's symbol, or else the only one of its name.
std::string choose_function(const std::vector<std::string>& functions, const std::string& symbol,
                            const std::string& stem) {
  for (const std::string& name : {symbol, stem}) {
    if (std::ranges::count(functions, name) != 0) return name;
  }
  std::vector<std::string> alike = functions;
  const std::vector<std::string> names = names_of(symbol);
  std::erase_if(alike, [&](const std::string& function) {
    const std::string name = check::plain_name(function);
    return name != check::plain_name(symbol) && std::ranges::count(names, name) == 0;
  });
  if (alike.size() == 1) return alike[0];
  fail("it must define one kernel {:.300}, and has {:.1000}", check::plain_name(symbol),
       functions.empty() ? "none" : join(functions, ", ", check::plain_name));
}

std::int64_t evaluate(const char* what, const graph::Expr& formula, const Launch& original,
                      std::int64_t least) {
  std::vector<std::int64_t> values;
  for (const auto [offset, size] : original.kernel->parameters) {
    values.push_back(size == 8   ? read_at<std::int64_t>(original.parameters, offset)
                     : size == 4 ? read_at<std::int32_t>(original.parameters, offset)
                                 : 0);
  }
  const std::int64_t value = graph::evaluate(formula, values);
  if (value < least || (least > 0 && value > INT32_MAX)) fail("its {} is {}", what, value);
  return value;
}

}  // namespace

std::vector<std::string> names_of(const std::string& symbol) {
  std::string plain = check::plain_name(symbol);
  plain.erase(std::min(plain.find('<'), plain.size()));
  return {symbol, file_stem_of(symbol), plain, plain.substr(plain.rfind(':') + 1)};
}

bool Replacement::can_load(const std::string& path) {
  return path.ends_with(".cu") || path.ends_with(".ptx") || path.ends_with(".cubin") ||
         path.ends_with(".fatbin");
}

Replacement::Replacement(const std::string& path, const Kernel& original, Gpu& gpu) : path_(path), gpu_(gpu) {
  try {
    load(original);
  } catch (const Error& error) {
    fail("cannot use the replacement {}: {}", path, error.what());
  }
}

void Replacement::load(const Kernel& original) {
  launches_ = launches_beside(path_, original);
  Code code = read_code(path_, gpu_);
  if (gpu_.is_simulated() && code.ptx.empty())
    fail("the simulator runs PTX, and this file holds none; give the PTX, or compile it with -lineinfo");
  if (gpu_.is_simulated()) code.cubin.clear();
  module_ = gpu_.load(std::move(code));

  const std::vector<std::string> functions = module_->symbols().kernels;
  for (const runtime::LaunchFile::Step& step : launches_.steps) {
    const bool is_last = &step == &launches_.steps.back();
    kernels_.push_back(module_->kernel(
        choose_function(functions, step.entry.name, is_last ? stem_of(path_) : step.entry.name)));
  }
  if (original.module != nullptr) share_variables(*original.module);
}

void Replacement::share_variables(Module& original) {
  const Symbols symbols = module_->symbols();
  for (const std::vector<std::string>* names : {&symbols.variables, &symbols.constants}) {
    for (const std::string& name : *names) {
      if (is_compilers(name)) continue;
      const std::optional<Range> theirs = original.variable(name);
      const std::optional<Range> own = module_->variable(name);
      if (!theirs || !own) continue;
      if (theirs->size != own->size)
        fail("its variable {} has {} bytes, and the program's has {}", name, own->size, theirs->size);
      variables_.push_back({*theirs, *own, names == &symbols.constants});
    }
  }
}

void Replacement::launch(const Launch& original) const {
  try {
    launch_steps(original);
  } catch (const Error& error) {
    fail("cannot launch the replacement {}: {}", path_, error.what());
  }
}

void Replacement::launch_steps(const Launch& original) const {
  const std::int64_t scratch_bytes =
      launches_.scratch_bytes ? evaluate("scratch_bytes", *launches_.scratch_bytes, original, 0) : 0;
  const Address scratch = scratch_bytes == 0 ? 0 : gpu_.allocate(scratch_bytes, original.stream);

  for (const SharedVariable& variable : variables_)
    gpu_.copy(variable.own.address, variable.original, original.stream);
  for (std::size_t i = 0; i < kernels_.size(); ++i) {
    const auto& [entry, grid] = launches_.steps[i];
    Launch launch =
        original.for_kernel(kernels_[i], launches_.scratch_bytes ? std::optional(scratch) : std::nullopt);
    if (grid) {
      const auto blocks = [&](const graph::Expr& formula) {
        return static_cast<std::uint32_t>(evaluate("grid", formula, original, 1));
      };
      launch.grid = {blocks((*grid)[0]), blocks((*grid)[1]), blocks((*grid)[2])};
    }
    if (entry.threads != kAsGiven) {
      launch.block = {static_cast<std::uint32_t>(entry.threads), static_cast<std::uint32_t>(entry.threads_y),
                      static_cast<std::uint32_t>(entry.threads_z)};
    }
    if (entry.shared_bytes != kAsGiven) launch.shared_bytes = entry.shared_bytes;
    gpu_.launch(launch);
  }
  for (const SharedVariable& variable : variables_) {
    if (!variable.is_constant) gpu_.copy(variable.original.address, variable.own, original.stream);
  }
  if (scratch != 0) gpu_.release(scratch, original.stream);
}

}  // namespace surefuse::intercept
