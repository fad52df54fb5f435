// Looks at the tensors of NumPy, PyTorch and DLPack without copying them, and without linking to any of them.
#pragma once

#include <nanobind/nanobind.h>

#include <optional>
#include <string_view>

#include "dlpack.h"
#include "surefuse/runtime.h"

namespace surefuse::python {

namespace nb = nanobind;

struct View {
  Buffer buffer;
  dlpack::Device device;
  nb::object owner;      // keeps the memory alive, unless the caller does
  bool is_copy = false;  // whether `owner` stands in for a tensor that no kernel can address
};

/// Nothing unless the object is a `View`, or of a type that was registered. Raises a `TypeError` for a tensor
/// that no kernel can take.
std::optional<View> try_view(nb::handle object);

/// A dense copy of a PyTorch tensor, for kernels to write in its stead; and the way back.
View stage_torch(nb::handle tensor);
void write_back_torch(nb::handle tensor, nb::handle copy);

/// Nothing unless the object is a bool, an int that fits in 64 bits, or a float.
std::optional<Argument> try_number(nb::handle object);

/// The address of a tensor that was just allocated.
void* address_of(nb::handle tensor);

/// A large block is fresh from the system, and its page faults would take longer than the kernel that fills
/// it.
void ask_for_huge_pages(const void* block, std::size_t bytes);

/// Whether some are PyTorch's tensors, and autograd, a mode or a tracer may expect to see what is done to
/// them.
bool torch_may_be_watching(const nb::tuple& objects);

/// PyTorch's current stream on a GPU.
void* current_torch_stream(dlpack::Device device);

DType dtype_named(std::string_view name);

}  // namespace surefuse::python
