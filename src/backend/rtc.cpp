#include "backend/rtc.h"

#include <memory>

#include "backend/library.h"

namespace surefuse::backend {

Rtc::Rtc(void* library, std::string prefix, std::string title)
    : library_(library), prefix_(std::move(prefix)), title_(std::move(title)) {
  Dl_info found{};
  if (dladdr(find("Version"), &found) != 0) path_ = found.dli_fname;
}

void* Rtc::find(const std::string& name) const {
  void* function = nullptr;
  bind_function(function, library_, (prefix_ + name).c_str(), formatted("the {} library", title_));
  return function;
}

std::string Rtc::reason(int result) const {
  return reinterpret_cast<const char* (*)(int)>(find("GetErrorString"))(result);
}

void Rtc::check(int result) const {
  if (result != 0) fail("{} failed: {}", title_, reason(result));
}

std::string Rtc::read(const std::string& product, void* program) const {
  std::size_t size = 0;
  check(call("Get" + product + "Size", program, &size));
  std::string bytes(size, '\0');
  if (size > 0) check(call("Get" + product, program, bytes.data()));
  return bytes;
}

Rtc::Result Rtc::compile(const std::string& file_name, const std::string& source,
                         const std::vector<std::string>& flags,
                         const std::vector<std::string>& products) const {
  void* program = nullptr;
  const char* const* no_headers = nullptr;
  check(call("CreateProgram", &program, source.c_str(), file_name.c_str(), 0, no_headers, no_headers));
  const std::unique_ptr<void*, int (*)(void**)> owner(
      &program, reinterpret_cast<int (*)(void**)>(find("DestroyProgram")));

  std::vector<const char*> options;
  options.reserve(flags.size());
  for (const std::string& flag : flags) options.push_back(flag.c_str());
  const int status = call("CompileProgram", program, static_cast<int>(options.size()), options.data());
  Result result{.log = without_terminator(read("ProgramLog", program))};
  if (status != 0) fail("{} cannot compile {} ({}):\n{}", title_, file_name, reason(status), result.log);
  for (const std::string& product : products) result.products.push_back(read(product, program));
  return result;
}

}  // namespace surefuse::backend
