// Forms of instruction that need a kernel around them: matrix products, and the copy engine.
#pragma once

#include <cstdint>
#include <map>
#include <ostream>
#include <span>
#include <string>
#include <vector>

#include "backend/backend.h"

namespace surefuse::conformance {

/// A word, and then options such as `swizzle=128` or `box=64,16`.
class KernelForm {
 public:
  explicit KernelForm(const std::string& text);

  std::string word;

  std::string text(const std::string& option, const std::string& otherwise = "") const;
  std::vector<std::int64_t> numbers(const std::string& option) const;
  std::int64_t number(const std::string& option, std::int64_t otherwise = 0) const;

 private:
  std::map<std::string, std::string> options_;
};

using Words = std::vector<std::uint32_t>;

Words run_product(backend::Device& device, const KernelForm& form);
Words run_bulk_copy(backend::Device& device, const KernelForm& form);

/// The map that a form of `run_bulk_copy` describes, at address 0.
backend::TensorMap map_of(const KernelForm& form);

struct KernelFamily {
  const char* name;
  Words (*run)(backend::Device&, const KernelForm&);
  const char* pattern;       ///< As in `Family`.
  std::uint32_t digest = 0;  ///< Of all the results that an H100 gave.
};

inline void PrintTo(const KernelFamily& family, std::ostream* stream) { *stream << family.name; }

std::span<const KernelFamily> kernel_families();

/// A buffer on a device that starts with these bytes.
class Buffer {
 public:
  Buffer(backend::Device& device, std::span<const std::uint8_t> bytes);

  std::uint64_t address() const { return reinterpret_cast<std::uintptr_t>(memory_.data()); }
  backend::Region region(const char* name, backend::Region::Role role) const;
  Words download() const;

 private:
  backend::Device& device_;
  backend::Memory memory_;
  std::size_t size_;
};

}  // namespace surefuse::conformance
