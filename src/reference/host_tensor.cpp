#include "reference/host_tensor.h"

#include <bit>
#include <cstring>

#include "reference/cell.h"
#include "reference/parallel.h"
#include "support/error.h"
#include "support/integers.h"
#include "support/layout.h"

namespace surefuse::reference {
namespace {

static_assert(std::endian::native == std::endian::little, "an element is the low bytes of a Literal");

HostTensor filled(DType dtype, Extents shape, std::byte fill) {
  const std::int64_t bytes = checked_mul(element_count(shape), size_of(dtype));
  return {dtype, std::move(shape), std::vector<std::byte>(bytes, fill)};
}

}  // namespace

HostTensor HostTensor::zeros(DType dtype, Extents shape) {
  return filled(dtype, std::move(shape), std::byte{0});
}

HostTensor HostTensor::poisoned(DType dtype, Extents shape) {
  // All ones is a NaN in every float format, but as an integer it is the everyday -1.
  return filled(dtype, std::move(shape), graph::is_float(dtype) ? std::byte{0xff} : std::byte{0xa5});
}

HostTensor HostTensor::of(DType dtype, Extents shape, const std::vector<double>& values) {
  HostTensor tensor = zeros(dtype, std::move(shape));
  invariant(tensor.size() == values.size(), "there is one value for each element");
  for (std::size_t i = 0; i < values.size(); ++i) tensor.set(i, graph::Literal::of_real(dtype, values[i]));
  return tensor;
}

graph::Literal HostTensor::at(std::int64_t position) const {
  return {dtype, load_bits(bytes.data(), size_of(dtype), position)};
}

void HostTensor::set(std::int64_t position, graph::Literal value) {
  store_bits(bytes.data(), size_of(dtype), position, value.bits);
}

Extents coordinates_of(std::int64_t position, std::span<const std::int64_t> shape) {
  Extents coordinates(shape.size());
  for (std::size_t axis = shape.size(); axis-- > 0;) {
    coordinates[axis] = position % shape[axis];
    position /= shape[axis];
  }
  return coordinates;
}

std::string spell_type(DType dtype, std::span<const std::int64_t> shape) {
  return formatted("{}[{}]", name_of(dtype), join(shape, ", "));
}

HostTensor convert_floats(const HostTensor& tensor, DType dtype) {
  HostTensor result = HostTensor::zeros(dtype, tensor.shape);
  const Coding from(tensor.dtype);
  const Coding to(dtype);
  in_parallel(tensor.size(), 1, [&](std::int64_t begin, std::int64_t end) {
    for (std::int64_t i = begin; i < end; ++i) {
      to.store(result.bytes.data(), i, to.nearest(from.real(from.load(tensor.bytes.data(), i))));
    }
  });
  return result;
}

}  // namespace surefuse::reference
