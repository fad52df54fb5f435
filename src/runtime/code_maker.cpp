#include "runtime/code_maker.h"

#include "runtime/cache/kernel_cache.h"
#include "support/error.h"
#include "support/messages.h"
#include "support/version.h"

namespace surefuse::runtime {

CodeMaker::Made CodeMaker::find_or_compile(const std::string& name, const std::string& source) {
  const auto cache = KernelCache::is_enabled() ? KernelCache::from_environment() : std::nullopt;
  if (!cache) return {compile(name, source)};

  const plan::Target& target = device_.target();
  CacheKey key{.subject = formatted("Surefuse {}\n{}\n{}.{}\n{}", version(), target.name, name,
                                    backend::file_extension(target, device_.format()), source),
               .features = device_.features()};
  try {
    key.compiler = compiler_identity();
  } catch (const Error&) {  // a machine with no compiler runs what another exported
    if (auto code = cache->find_from_any_compiler(key)) return {std::move(*code), true};
    throw;
  }
  if (auto code = cache->find(key)) return {std::move(*code), true};

  CacheEntry entry{std::move(key), compile(name, source)};
  try {
    cache->add(entry);
  } catch (const Error& error) {
    const std::string reason = error.what();  // without its path, so that it is told once for all kernels
    warn_once(formatted("kernels are not being cached in '{}'{}", cache->folder(),
                        reason.substr(reason.rfind(": "))));
  }
  return {std::move(entry.code)};
}

std::string CodeMaker::compile(const std::string& name, const std::string& source) {
  return compiler().compile(name, source, device_.format()).code;
}

const backend::Compiler& CodeMaker::compiler() {
  const std::lock_guard lock(mutex_);
  if (!compiler_) compiler_ = backend::open_compiler(plan::with_all_instructions(device_.target()));
  return *compiler_;
}

std::string CodeMaker::compiler_identity() {
  const backend::Compiler& opened = compiler();
  const std::lock_guard lock(mutex_);
  if (compiler_identity_.empty()) {
    compiler_identity_ = formatted("{}\n{}", opened.version(), join(opened.flags(device_.format()), " "));
  }
  return compiler_identity_;
}

}  // namespace surefuse::runtime
