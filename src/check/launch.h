// Works out from a request which kernel to launch, on what grid, and with which arguments.
#pragma once

#include <cstddef>
#include <span>
#include <string>
#include <vector>

#include "backend/backend.h"
#include "check/report.h"
#include "check/request.h"
#include "graph/program.h"

namespace surefuse::check {

/// `ns::add<4>` for its mangled name; any other name as it is.
std::string plain_name(const std::string& kernel);

const sim::Kernel& choose_kernel(const sim::Module& module, const Request& request);

Dim3 choose_grid(const Request& request, const graph::Program& spec, std::span<const std::int64_t> symbols);
Dim3 choose_block(const Request& request, const sim::Kernel& kernel);

struct Argument {
  std::string label;                  // "x", "N=200"
  std::optional<std::size_t> tensor;  // if it is an address
  std::uint64_t bits = 0;             // if it is not
  std::optional<sim::TensorMap> map;  // in which the address goes
};

/// `tensors` holds the spec's inputs and outputs. Scratch buffers are added to it, and outputs filled.
std::vector<Argument> bind_arguments(const Request& request, const sim::Kernel& kernel,
                                     const graph::Program& spec, std::span<const std::int64_t> symbols,
                                     std::vector<Tensor>& tensors);

/// `addresses` has one entry for each tensor.
std::vector<std::byte> pack_arguments(const backend::Device& device, const sim::Kernel& kernel,
                                      std::span<const Argument> arguments, std::span<void* const> addresses);

}  // namespace surefuse::check
