#include "views.h"

#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/vector.h>

#include <array>
#include <memory>
#include <vector>

#include "graph/dtype.h"
#include "module.h"
#include "support/error.h"

namespace surefuse::python {
namespace {

using Code = nb::dlpack::dtype_code;

/// In the order of `DType`.
constexpr std::array<Code, graph::kDTypeCount> kCodes{
    Code::Bool,  Code::UInt,   Code::Int,   Code::Int,   Code::Int,           Code::Int,
    Code::Float, Code::Bfloat, Code::Float, Code::Float, Code::Float8_E4M3FN, Code::Float8_E5M2};

constexpr std::size_t kMostNumpyAxes = 64;

/// A library is registered when its first tensor is met, and these references are never given back.
struct Libraries {
  PyTypeObject* ndarray = nullptr;
  PyTypeObject* torch_tensor = nullptr;
  const dlpack::ExchangeApi* torch = nullptr;
  PyObject* is_neg = nullptr;
  PyObject* requires_grad = nullptr;
} libraries;

bool is_instance(nb::handle object, PyTypeObject* type) {
  return type != nullptr && PyObject_TypeCheck(object.ptr(), type);
}

std::optional<DType> find_dtype(Code code, int bits) {
  for (int i = 0; i < graph::kDTypeCount; ++i) {
    const auto dtype = static_cast<DType>(i);
    if (kCodes[i] == code && 8 * size_of(dtype) == bits) return dtype;
  }
  return std::nullopt;
}

[[noreturn]] void refuse_dtype(nb::handle tensor) {
  const nb::str dtype(nb::getattr(tensor, "dtype", nb::str("this dtype")));
  throw nb::type_error(formatted("Surefuse cannot take a tensor of {}", dtype.c_str()).c_str());
}

View view_dlpack(const dlpack::Tensor& tensor, nb::handle source) {
  const std::optional<DType> dtype = find_dtype(static_cast<Code>(tensor.dtype.code), tensor.dtype.bits);
  if (!dtype || tensor.dtype.lanes != 1) refuse_dtype(source);
  const auto rank = static_cast<std::size_t>(tensor.ndim);
  void* data = static_cast<std::byte*>(tensor.data) + tensor.byte_offset;
  return {Buffer(data, *dtype, {tensor.shape, rank}, {tensor.strides, tensor.strides != nullptr ? rank : 0}),
          tensor.device};
}

dlpack::Tensor borrow_torch(nb::handle object) {
  dlpack::Tensor tensor;
  if (libraries.torch->borrow(object.ptr(), &tensor) != 0) nb::raise_python_error();
  return tensor;
}

/// DLPack has no way to say that a view's elements are the negatives of those in memory.
View view_torch(nb::handle object) {
  const nb::object negated = nb::steal(PyObject_CallOneArg(libraries.is_neg, object.ptr()));
  if (!negated.is_valid()) nb::raise_python_error();
  if (negated.ptr() != Py_True) return view_dlpack(borrow_torch(object), object);
  nb::object resolved = object.attr("resolve_neg")();
  View view = view_dlpack(borrow_torch(resolved), object);
  view.owner = std::move(resolved);
  return view;
}

/// The buffer protocol's description of an array, which NumPy keeps in place for as long as it lives.
class ExportedBuffer : public Py_buffer {
 public:
  ExportedBuffer(nb::handle array, int flags) {
    if (PyObject_GetBuffer(array.ptr(), this, flags) == 0) return;
    PyErr_Clear();
    refuse_dtype(array);
  }
  ~ExportedBuffer() { PyBuffer_Release(this); }
  ExportedBuffer(const ExportedBuffer&) = delete;
  ExportedBuffer& operator=(const ExportedBuffer&) = delete;
};

/// A format of the `struct` module, in this machine's byte order.
std::optional<Code> code_of(std::string_view format) {
  if (format.starts_with('=') || format.starts_with('<') || format.starts_with('@')) format.remove_prefix(1);
  if (format.size() != 1) return std::nullopt;
  const auto is_among = [&](std::string_view letters) { return letters.find(format) != letters.npos; };
  if (is_among("efd")) return Code::Float;
  if (is_among("bhilq")) return Code::Int;
  if (is_among("BHILQ")) return Code::UInt;
  return is_among("?") ? std::optional(Code::Bool) : std::nullopt;
}

View view_numpy(nb::handle array) {
  const ExportedBuffer exported(array, PyBUF_RECORDS_RO);
  const std::optional<Code> code = code_of(exported.format);
  const std::optional<DType> dtype = code ? find_dtype(*code, 8 * exported.itemsize) : std::nullopt;
  if (!dtype) refuse_dtype(array);
  const auto rank = static_cast<std::size_t>(exported.ndim);
  std::array<std::int64_t, kMostNumpyAxes> strides;
  for (std::size_t axis = 0; axis < rank; ++axis) {
    if (exported.strides[axis] % exported.itemsize != 0 && exported.shape[axis] > 1) {
      throw nb::type_error("Surefuse cannot take an array whose strides are not whole elements; copy it");
    }
    strides.at(axis) = exported.strides[axis] / exported.itemsize;
  }
  return {Buffer(exported.buf, *dtype, {exported.shape, rank}, {strides.data(), rank}), {dlpack::kCpu, 0}};
}

/// The capsule is not consumed: it stays the owner, and gives the tensor back when the view dies.
View view_capsule(const nb::capsule& capsule, nb::handle source) {
  const std::string_view name = capsule.name() != nullptr ? capsule.name() : "";
  const auto* tensor = static_cast<const dlpack::Tensor*>(capsule.data());
  if (name != "dltensor") {
    const auto* versioned = static_cast<const dlpack::VersionedTensor*>(capsule.data());
    if (name != "dltensor_versioned" || versioned->version.major != dlpack::kMajorVersion) {
      throw nb::type_error("__dlpack__ gave no unused capsule of DLPack 0.x or 1.x");
    }
    tensor = &versioned->tensor;
  }
  View view = view_dlpack(*tensor, source);
  view.owner = capsule;
  return view;
}

PyTypeObject* keep_type(nb::handle type) { return reinterpret_cast<PyTypeObject*>(type.inc_ref().ptr()); }

void register_torch(nb::handle tensor_type) {
  const auto capsule = nb::cast<nb::capsule>(tensor_type.attr("__dlpack_c_exchange_api__"));
  const auto* api = static_cast<const dlpack::ExchangeApi*>(capsule.data());
  while (api != nullptr && api->version.major != dlpack::kMajorVersion) api = api->older;
  if (api == nullptr || api->borrow == nullptr) fail("this PyTorch does not speak DLPack 1.x");
  libraries.torch = api;
  libraries.is_neg = nb::object(tensor_type.attr("is_neg")).release().ptr();
  libraries.requires_grad = PyUnicode_InternFromString("requires_grad");
  libraries.torch_tensor = keep_type(tensor_type);
}

/// An object that hands the view's memory to any consumer of DLPack.
nb::ndarray<nb::array_api> export_view(const View& view) {
  const Buffer& buffer = view.buffer;
  const std::vector<std::size_t> shape(buffer.shape().begin(), buffer.shape().end());
  const nb::dlpack::dtype dtype{static_cast<std::uint8_t>(kCodes[static_cast<int>(buffer.dtype())]),
                                static_cast<std::uint8_t>(8 * size_of(buffer.dtype())), 1};
  return {const_cast<void*>(buffer.data()),
          shape.size(),
          shape.data(),
          view.owner,
          buffer.strides().data(),
          dtype,
          view.device.device_type,
          view.device.device_id};
}

nb::tuple as_tuple(std::span<const std::int64_t> sizes) {
  return nb::tuple(nb::cast(std::vector<std::int64_t>(sizes.begin(), sizes.end())));
}

}  // namespace

std::optional<View> try_view(nb::handle object) {
  if (is_instance(object, libraries.torch_tensor)) return view_torch(object);
  if (is_instance(object, libraries.ndarray)) return view_numpy(object);
  if (nb::isinstance<View>(object)) return *nb::inst_ptr<View>(object);
  return std::nullopt;
}

std::optional<Argument> try_number(nb::handle object) {
  if (PyBool_Check(object.ptr())) return object.ptr() == Py_True;
  if (PyLong_Check(object.ptr())) {
    int overflow = 0;
    const std::int64_t value = PyLong_AsLongLongAndOverflow(object.ptr(), &overflow);
    return overflow == 0 ? std::optional<Argument>(value) : std::nullopt;
  }
  if (PyFloat_Check(object.ptr())) return PyFloat_AsDouble(object.ptr());
  return std::nullopt;
}

void* address_of(nb::handle tensor) {
  if (is_instance(tensor, libraries.torch_tensor)) {
    const dlpack::Tensor borrowed = borrow_torch(tensor);
    return static_cast<std::byte*>(borrowed.data) + borrowed.byte_offset;
  }
  if (is_instance(tensor, libraries.ndarray)) return ExportedBuffer(tensor, PyBUF_STRIDED).buf;
  return const_cast<void*>(nb::cast<const View&>(tensor).buffer.data());
}

bool requires_gradient(nb::handle object) {
  return is_instance(object, libraries.torch_tensor) &&
         nb::getattr(object, nb::handle(libraries.requires_grad)).ptr() == Py_True;
}

void* current_torch_stream(dlpack::Device device) {
  invariant(libraries.torch != nullptr, "PyTorch is registered before its stream is asked for");
  void* stream = nullptr;
  if (libraries.torch->current_stream(device.device_type, device.device_id, &stream) != 0) {
    nb::raise_python_error();
  }
  return stream;
}

DType dtype_named(std::string_view name) {
  const std::optional<DType> dtype = graph::find_dtype(name);
  if (!dtype) fail("there is no dtype '{}'", name);
  return *dtype;
}

void bind_views(nb::module_& module) {
  using namespace nb::literals;
  using Sizes = std::vector<std::int64_t>;
  nb::class_<View>(module, "View")
      .def(
          "__init__",
          [](View* self, std::string_view dtype, const Sizes& shape, const Sizes& strides,
             std::uintptr_t address, std::pair<int, int> device, nb::object owner) {
            new (self) View{Buffer(reinterpret_cast<void*>(address), dtype_named(dtype), shape, strides),
                            {device.first, device.second},
                            std::move(owner)};
          },
          "dtype"_a, "shape"_a, "strides"_a, "address"_a = 0, "device"_a = std::pair(dlpack::kCpu, 0),
          "owner"_a = nb::none())
      .def_prop_ro("dtype", [](const View& view) { return name_of(view.buffer.dtype()); })
      .def_prop_ro("shape", [](const View& view) { return as_tuple(view.buffer.shape()); })
      .def_prop_ro("strides", [](const View& view) { return as_tuple(view.buffer.strides()); })
      .def_prop_ro("address",
                   [](const View& view) { return reinterpret_cast<std::uintptr_t>(view.buffer.data()); })
      .def_prop_ro("device",
                   [](const View& view) { return std::pair(view.device.device_type, view.device.device_id); })
      .def_prop_ro("owner", [](const View& view) { return view.owner.is_valid() ? view.owner : nb::none(); })
      .def("export", export_view, nb::rv_policy::reference);

  module.def("view", [](nb::handle tensor) {
    std::optional<View> view = try_view(tensor);
    if (view && !view->owner.is_valid()) view->owner = nb::borrow(tensor);
    return view;
  });
  module.def("view_capsule", view_capsule);
  module.def("register_numpy", [](nb::handle array_type) { libraries.ndarray = keep_type(array_type); });
  module.def("register_torch", register_torch);
  module.def("size_of", [](std::string_view dtype) { return size_of(dtype_named(dtype)); });
}

}  // namespace surefuse::python
