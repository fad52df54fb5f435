// Gives arbitrary bytes to the reader of each kind of file: .npy, safetensors, a dump's names and manifest, a
// cache export and KERNEL.json. Anything but an `Error` is a fault, and so is a result that does not survive
// being written and read again.
#include <cstdint>

#include "files/dump.h"
#include "files/json.h"
#include "files/npy.h"
#include "files/safetensors.h"
#include "runtime/cache/entry.h"
#include "runtime/native/launch_file.h"
#include "support/error.h"
#include "support/layout.h"

namespace surefuse {
namespace {

void check_size(const reference::HostTensor& tensor) {
  invariant(tensor.size() == element_count(tensor.shape), "a tensor has as many elements as its shape");
}

void read_npy(std::string_view bytes) { check_size(files::parse_npy(bytes, "file")); }

void read_safetensors(std::string_view bytes) {
  const files::Safetensors file(bytes, "file");
  for (const std::string& name : file.names()) check_size(file.tensor(name));
}

void read_dump_name(std::string_view text) {
  if (const auto name = files::DumpName::parse(text)) {
    const auto again = files::DumpName::parse(name->file_name());
    invariant(again && again->file_name() == name->file_name(), "a dump's name reads back");
  }
}

void read_manifest(std::string_view text) {
  const std::vector<files::DumpedLaunch> launches = files::parse_manifest(text);
  const std::string again = files::manifest_heading() + join(launches, "", files::manifest_line);
  try {
    invariant(files::parse_manifest(again) == launches, "a manifest reads back");
  } catch (const Error& error) {
    internal_error("a manifest does not read back: {}", error.what());
  }
}

void read_cache_export(std::string_view bytes) {
  invariant(runtime::encode_export(runtime::decode_export(bytes)) == bytes, "an export has one encoding");
}

void read_launch_file(std::string_view text) {
  const runtime::GeneratedKernel kernel{{"kernel"},
                                        {{"x", DType::I32, true, 0},
                                         {"k", DType::I32, false, 8},
                                         {"y", DType::I32, true, 16},
                                         {"N", DType::I32, false, 24}}};
  const std::vector<std::int64_t> values{0, -3, 0, 1000};
  for (const auto& step : runtime::read_launch_file(files::parse_json(text), kernel).steps) {
    if (step.grid) graph::evaluate((*step.grid)[0], values);
  }
}

}  // namespace
}  // namespace surefuse

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  using namespace surefuse;
  for (const auto read :
       {read_npy, read_safetensors, read_dump_name, read_manifest, read_cache_export, read_launch_file}) {
    try {
      read({reinterpret_cast<const char*>(data), size});
    } catch (const Error&) {
      continue;
    }
  }
  return 0;
}
