// A generated kernel as the runtime knows it: its source, and how it is called.
#pragma once

#include <cstddef>
#include <span>
#include <string>
#include <vector>

#include "backend/backend.h"
#include "graph/dtype.h"
#include "lower/kernel.h"

namespace surefuse::runtime {

struct KernelParameter {
  std::string name;  // an identifier that no other parameter has
  DType dtype = DType::F32;
  bool is_pointer = false;
  std::size_t offset = 0;  // among the packed parameters

  std::size_t size() const { return is_pointer ? sizeof(void*) : size_of(dtype); }
  /// Of one that is passed by value.
  graph::Literal value_in(std::span<const std::byte> packed) const;
};

std::vector<KernelParameter> parameters_of(const ir::Kernel& kernel);

struct GeneratedKernel {
  backend::Entry entry;
  std::vector<KernelParameter> parameters;
  std::string source;
  std::vector<TensorMapRecipe> maps;
};

GeneratedKernel generate(const ir::Kernel& kernel, const plan::Target& target);

}  // namespace surefuse::runtime
