#include "views.h"

#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/vector.h>
#include <sys/mman.h>

#include <array>
#include <memory>
#include <vector>

#include "graph/dtype.h"
#include "module.h"
#include "runtime/overlap.h"
#include "support/error.h"
#include "support/layout.h"

namespace surefuse::python {
namespace {

using Code = nb::dlpack::dtype_code;

/// In the order of `DType`.
constexpr std::array<Code, graph::kDTypeCount> kCodes{
    Code::Bool,  Code::UInt,   Code::Int,   Code::Int,   Code::Int,           Code::Int,
    Code::Float, Code::Bfloat, Code::Float, Code::Float, Code::Float8_E4M3FN, Code::Float8_E5M2};

constexpr std::size_t kMostNumpyAxes = 64;

// A tensor without memory has its offset from null for an address. Real memory seldom lies this low.
constexpr std::uintptr_t kLowAddresses = std::uintptr_t{1} << 40;

/// A library is registered when its first tensor is met, and these references are never given back.
struct Libraries {
  PyTypeObject* ndarray = nullptr;
  PyTypeObject* torch_tensor = nullptr;
  const dlpack::ExchangeApi* torch = nullptr;
  nb::handle is_neg, storage_offset;                     // methods of `torch.Tensor`
  nb::handle requires_grad, current_level;               // names of attributes
  nb::handle is_grad_enabled, forward_ad, mode_queries;  // PyTorch's state
  nb::handle stage, write_back;                          // from `_staging.py`
} libraries;

nb::object call(nb::handle function, nb::handle argument = {}) {
  PyObject* const arguments = argument.ptr();
  PyObject* result = PyObject_Vectorcall(function.ptr(), &arguments, argument.is_valid() ? 1 : 0, nullptr);
  if (result == nullptr) nb::raise_python_error();
  return nb::steal(result);
}

bool is_true(nb::handle object) { return PyObject_IsTrue(object.ptr()) != 0; }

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

bool is_misaligned(const Buffer& buffer) {
  return reinterpret_cast<std::uintptr_t>(buffer.data()) % size_of(buffer.dtype()) != 0;
}

bool lacks_memory(nb::handle tensor, const Buffer& buffer) {
  const auto address = reinterpret_cast<std::uintptr_t>(buffer.data());
  return address < kLowAddresses && element_count(buffer.shape()) > 0 &&
         address ==
             nb::cast<std::uintptr_t>(call(libraries.storage_offset, tensor)) * size_of(buffer.dtype());
}

View owning(View view, nb::object copy) {
  view.owner = std::move(copy);
  view.is_copy = true;
  return view;
}

/// DLPack cannot say that the elements are the negatives of those in memory, or that there is no memory.
View view_torch(nb::handle object) {
  dlpack::Tensor tensor;
  if (libraries.torch->borrow(object.ptr(), &tensor) != 0) {
    PyErr_Clear();
    return stage_torch(object);  // which says why a tensor is refused
  }
  View view = view_dlpack(tensor, object);
  if (is_misaligned(view.buffer) || lacks_memory(object, view.buffer) ||
      is_true(call(libraries.is_neg, object))) {
    return stage_torch(object);
  }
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
  bool is_aligned =
      exported.len == 0 || reinterpret_cast<std::uintptr_t>(exported.buf) % exported.itemsize == 0;
  for (std::size_t axis = 0; axis < rank; ++axis) {
    is_aligned &= exported.strides[axis] % exported.itemsize == 0 || exported.shape[axis] < 2;
    strides.at(axis) = exported.strides[axis] / exported.itemsize;
  }
  if (!is_aligned) {  // a field of a packed record, or data after a file's header
    const nb::object copy = array.attr("copy")();
    return owning(view_numpy(copy), copy);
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

void register_torch(nb::handle torch, nb::object stage, nb::object write_back, nb::tuple mode_queries) {
  const auto keep = [](nb::object object) { return object.release(); };
  const nb::object tensor_type = torch.attr("Tensor");
  const auto capsule = nb::cast<nb::capsule>(tensor_type.attr("__dlpack_c_exchange_api__"));
  const auto* api = static_cast<const dlpack::ExchangeApi*>(capsule.data());
  while (api != nullptr && api->version.major != dlpack::kMajorVersion) api = api->older;
  if (api == nullptr || api->borrow == nullptr) fail("this PyTorch does not speak DLPack 1.x");
  libraries.torch = api;
  libraries.is_neg = keep(tensor_type.attr("is_neg"));
  libraries.storage_offset = keep(tensor_type.attr("storage_offset"));
  libraries.requires_grad = PyUnicode_InternFromString("requires_grad");
  libraries.current_level = PyUnicode_InternFromString("_current_level");
  libraries.is_grad_enabled = keep(torch.attr("is_grad_enabled"));
  libraries.forward_ad = keep(torch.attr("autograd").attr("forward_ad"));
  libraries.mode_queries = mode_queries.release();
  libraries.stage = stage.release();
  libraries.write_back = write_back.release();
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

View stage_torch(nb::handle tensor) {
  const nb::object copy = libraries.stage(tensor);
  return owning(view_dlpack(borrow_torch(copy), tensor), copy);
}

void write_back_torch(nb::handle tensor, nb::handle copy) { libraries.write_back(tensor, copy); }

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

void ask_for_huge_pages(const void* block, std::size_t bytes) {
  constexpr std::uintptr_t kHugePage = std::uintptr_t{2} << 20;
  if (bytes < 2 * kHugePage) return;
  const auto begin = reinterpret_cast<std::uintptr_t>(block);
  const std::uintptr_t first = (begin + kHugePage - 1) / kHugePage * kHugePage;
  madvise(reinterpret_cast<void*>(first), (begin + bytes - first) / kHugePage * kHugePage,
          MADV_HUGEPAGE);  // only a hint
}

bool torch_may_be_watching(const nb::tuple& objects) {
  bool has_tensor = false;
  bool requires_grad = false;
  for (const nb::handle object : objects) {
    if (!is_instance(object, libraries.torch_tensor)) continue;
    has_tensor = true;
    requires_grad = requires_grad || is_true(nb::getattr(object, libraries.requires_grad));
  }
  if (!has_tensor) return false;
  if (requires_grad && is_true(call(libraries.is_grad_enabled))) return true;
  for (const nb::handle query : nb::borrow<nb::tuple>(libraries.mode_queries)) {
    if (is_true(call(query))) return true;
  }
  return nb::cast<int>(nb::getattr(libraries.forward_ad, libraries.current_level)) >= 0;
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
      .def_prop_ro("overlaps_itself",
                   [](const View& view) { return runtime::may_overlap_itself(view.buffer); })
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
