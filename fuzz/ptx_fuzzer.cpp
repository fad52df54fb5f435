// Parses arbitrary text as PTX and runs its kernels for a few steps. Anything but an `Error` is a fault.
#include <algorithm>
#include <cstring>
#include <random>

#include "sim/simulator.h"
#include "sim/tensor_map.h"
#include "surefuse/error.h"

namespace {

using namespace surefuse::sim;

constexpr size_t kBufferBytes = 512;
constexpr Role kRoles[] = {Role::Input, Role::Output, Role::Scratch, Role::InOut};

/// A buffer as 8 rows of 32 halves, in boxes of 4 by 16.
EncodedTensorMap map_of(uint64_t address, size_t variety) {
  return encode({.address = address,
                 .extents = {32, 8},
                 .strides = {64},
                 .box = {16, 4},
                 .rank = 2,
                 .element = TensorMap::Element::F16,
                 .swizzle = static_cast<TensorMap::Swizzle>(variety % 4),
                 .fill = static_cast<TensorMap::Fill>(variety / 4 % 2)});
}

void run(const Module& module, const Kernel& kernel, size_t variety) {
  Launch launch;
  launch.block = kernel.required_block.value_or(Dim3{variety % 2 == 0 ? 64U : 35U});
  launch.cluster = kernel.required_cluster.value_or(Dim3{variety % 4 < 2 ? 2U : 1U});
  launch.grid = kernel.required_cluster.value_or(Dim3{2});
  if (launch.block.count() > 256 || launch.grid.count() > 4) return;
  launch.dynamic_shared_bytes = 2048;
  launch.log_accesses = variety % 3 == 0;
  launch.step_limit = 1000;
  launch.parameters.resize(kernel.parameter_bytes);

  // Each buffer is an allocation of its own, so that AddressSanitizer sees any access outside it.
  std::vector<std::vector<uint8_t>> memory;
  for (const Parameter& parameter : kernel.parameters) {
    uint64_t value = 64;
    const bool is_map = parameter.size == kTensorMapBytes;
    if ((parameter.size == sizeof value || is_map) && memory.size() < 8) {
      const Role role = kRoles[memory.size() % std::size(kRoles)];
      void* data = memory.emplace_back(kBufferBytes).data();
      launch.buffers.push_back({parameter.name, data, kBufferBytes, role, role == Role::Scratch});
      value = reinterpret_cast<uintptr_t>(data);
    }
    if (is_map) {
      std::memcpy(&launch.parameters[parameter.offset], map_of(value, variety).data(), kTensorMapBytes);
    } else if (parameter.size > 0) {
      std::memcpy(&launch.parameters[parameter.offset], &value, std::min(parameter.size, sizeof value));
    }
  }
  module.launch(kernel.name, launch);
}

/// The piece of `text` around `place` that holds none of `separators`.
std::string_view piece_at(std::string_view text, size_t place, std::string_view separators) {
  const size_t begin = text.find_last_of(separators, place) + 1;
  return text.substr(begin, text.find_first_of(separators, begin) - begin);
}

/// Replaces a word or a statement by another of the text, or a word by a number at some limit.
std::string with_one_piece_replaced(std::string_view text, std::minstd_rand& random) {
  constexpr std::string_view kNumbers[] = {"0",  "1",     "-1",         "3",          "32",
                                           "64", "65536", "2147483647", "4294967296", "9223372036854775808"};
  const std::string_view separators = random() % 3 == 0 ? ";" : " \t\n.,;[]{}()+";
  const std::string_view old = piece_at(text, random() % text.size(), separators);
  const std::string_view fresh = random() % 4 == 0 ? kNumbers[random() % std::size(kNumbers)]
                                                   : piece_at(text, random() % text.size(), separators);
  return std::string(text).replace(old.data() - text.data(), old.size(), fresh);
}

}  // namespace

extern "C" size_t LLVMFuzzerMutate(uint8_t* data, size_t size, size_t most);

// Few changes of bytes get past the parser, so half the changes are of whole words.
extern "C" size_t LLVMFuzzerCustomMutator(uint8_t* data, size_t size, size_t most, unsigned seed) {
  std::minstd_rand random(seed);
  if (size == 0 || random() % 2 == 0) return LLVMFuzzerMutate(data, size, most);
  const std::string text = with_one_piece_replaced({reinterpret_cast<const char*>(data), size}, random);
  return text.copy(reinterpret_cast<char*>(data), most);
}

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  try {
    const Module module({reinterpret_cast<const char*>(data), size});
    if (!module.kernels().empty()) run(module, module.kernels().back(), size);
  } catch (const surefuse::Error&) {
    return 0;
  }
  return 0;
}
