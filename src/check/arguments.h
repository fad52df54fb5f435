// Turns the items of `--args` into a kernel's parameters.
#pragma once

#include <cstddef>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "backend/backend.h"
#include "check/report.h"
#include "check/request.h"
#include "check/spec.h"

namespace surefuse::check {

/// The value of a parameter, or of a field in one.
struct Argument {
  std::optional<std::size_t> tensor;  // if it is an address
  std::uint64_t bits = 0;             // if it is not
  std::optional<sim::TensorMap> map;  // in which the address goes
  std::size_t offset = 0;             // among the kernel's parameters
  std::size_t size = 0;
};

/// The items between the commas that no braces or brackets enclose.
std::vector<std::string> split_arguments(std::string_view list);

/// The report holds the spec's inputs and outputs. This fills outputs, and adds the other buffers and a label
/// for each parameter.
std::vector<Argument> bind_arguments(const Request& request, const sim::Kernel& kernel, const Spec& spec,
                                     Report& report);

/// `addresses` has one entry for each tensor.
std::vector<std::byte> pack_arguments(const backend::Device& device, const sim::Kernel& kernel,
                                      std::span<const Argument> arguments, std::span<void* const> addresses);

}  // namespace surefuse::check
