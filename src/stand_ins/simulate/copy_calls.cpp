// Calls that copy and fill memory: at once, in a stream, or as a node of a graph.
#include <algorithm>

#include "intercept/simulated/transfers.h"
#include "stand_ins/simulate/runtime_abi.h"
#include "stand_ins/simulate/stand_in.h"

namespace surefuse::intercept {
namespace {

using abi::Direction;
using abi::Extent;
using std::size_t;

template <class Transfer>
Work as_work(StandIn& s, const Transfer& transfer) {
  transfer.validate(s.gpu.memory);
  return [&s, transfer, call = s.call()] { transfer.run(s.gpu, call); };
}

/// The side that a direction says is the device's must be memory that CUDA knows. The other may be any.
Copy directed(StandIn& s, const Copy& copy, Direction direction) {
  if (direction < abi::kHostToHost || direction > abi::kAnyDirection)
    refuse(abi::kInvalidDirection, "there is no direction {}", static_cast<int>(direction));
  const auto require_known = [&](Rows side, const char* role) {
    if (copy.extent.width != 0 && s.gpu.memory.find(side.address) == nullptr)
      refuse(abi::kInvalidValue, "the {} must be on the device, and {:#x} is in no allocation", role,
             side.address);
  };
  if (direction == abi::kHostToDevice || direction == abi::kDeviceToDevice)
    require_known(copy.to, "destination");
  if (direction == abi::kDeviceToHost || direction == abi::kDeviceToDevice)
    require_known(copy.from, "source");
  return copy;
}

Copy linear(StandIn& s, Address to, Address from, size_t size, Direction direction = abi::kAnyDirection) {
  return directed(s, {{to}, {from}, {size, 1, 1}}, direction);
}

Copy flat(StandIn& s, Rows to, Rows from, size_t width, size_t height, Direction direction) {
  return directed(s, {to, from, {width, height, 1}}, direction);
}

Rows in_array(StandIn& s, Address array, size_t x, size_t y, size_t width, size_t height) {
  return rows_of_array(s.gpu.memory, array, {x, y}, {width, height, 1});
}

/// The old calls that count only bytes run on from one row to the next.
Address along_array(StandIn& s, Address array, size_t x, size_t y) {
  return in_array(s, array, x, y, 0, 0).address;
}

Address in_symbol(StandIn& s, const void* symbol, size_t offset) {
  return s.loader.variable(symbol).address + offset;
}

Copy volume(StandIn& s, const abi::RuntimeCopy& given) {
  Memory& memory = s.gpu.memory;
  const Address either = given.from.array != 0 ? given.from.array : given.to.array;
  const size_t texel_bytes = either == 0 ? 1 : memory.image_of(either).format.bytes();
  const Extent extent{given.extent.width * texel_bytes, given.extent.height, given.extent.depth};
  const auto rows_of = [&](const abi::RuntimeCopy::Side& side) {
    const auto [x, y, z] = side.position;
    const Extent position{x * texel_bytes, y, z};
    if (side.array != 0) return rows_of_array(memory, side.array, position, extent);
    return Rows{side.pointer.address, side.pointer.pitch, side.pointer.height}.from(position);
  };
  return directed(s, {rows_of(given.to), rows_of(given.from), extent}, given.direction);
}

Copy volume(StandIn& s, const abi::Copy& given) {
  const auto rows_of = [&](const abi::Copy::Side& side) {
    if (side.type == abi::kArrayMemory)
      return rows_of_array(s.gpu.memory, side.array, side.position, given.extent);
    const Address address =
        side.type == abi::kHostMemory ? reinterpret_cast<Address>(side.host) : side.device;
    return Rows{address, side.pitch != 0 ? side.pitch : given.extent.width,
                side.height != 0 ? side.height : given.extent.height}
        .from(side.position);
  };
  return {rows_of(given.to), rows_of(given.from), given.extent};
}

/// A stream cannot write to pageable memory, so for that the host waits.
void start(StandIn& s, const Copy& copy, Stream stream) {
  s.queues.submit(stream, as_work(s, copy));
  if (s.gpu.memory.find(copy.to.address) == nullptr && s.queues.at(stream).capture == nullptr)
    s.queues.finish(stream);
}

/// The host does not wait for a copy within the device.
void run(StandIn& s, const Copy& copy) {
  s.queues.submit(nullptr, as_work(s, copy));
  const auto is_on_host = [&](Rows side) {
    const Allocation* allocation = s.gpu.memory.find(side.address);
    return allocation == nullptr || allocation->is_on_host();
  };
  if (is_on_host(copy.to) || is_on_host(copy.from)) s.queues.finish(nullptr);
}

/// The width counts elements.
Fill filling(Rows rows, std::uint32_t value, size_t element_bytes, Extent extent) {
  if (element_bytes != 1 && element_bytes != 2 && element_bytes != 4)
    refuse(abi::kInvalidValue, "an element has 1, 2 or 4 bytes, and not {}", element_bytes);
  extent.width = std::min(extent.width, SIZE_MAX / element_bytes) * element_bytes;
  return {rows, {reinterpret_cast<const char*>(&value), element_bytes}, extent};
}

Fill filling(const abi::FillNode& node) {
  return filling({node.address, node.pitch}, node.value, node.element_bytes, {node.width, node.height, 1});
}

void start(StandIn& s, const Fill& fill, Stream stream) { s.queues.submit(stream, as_work(s, fill)); }
void run(StandIn& s, const Fill& fill) { start(s, fill, nullptr); }

}  // namespace

/// Defines a call, and its twin that takes a stream as well.
#define SUREFUSE_TRANSFER(name, async_name, parameters, ...) \
  SUREFUSE_CALL(name, parameters, run(s, __VA_ARGS__))       \
  SUREFUSE_CALL(async_name, (SUREFUSE_LIST parameters, Stream stream), start(s, __VA_ARGS__, stream))

SUREFUSE_TRANSFER(cudaMemcpy, cudaMemcpyAsync, (Address to, Address from, size_t size, Direction direction),
                  linear(s, to, from, size, direction))
SUREFUSE_TRANSFER(cudaMemcpyPeer, cudaMemcpyPeerAsync, (Address to, int, Address from, int, size_t size),
                  linear(s, to, from, size, abi::kDeviceToDevice))
SUREFUSE_TRANSFER(cuMemcpy, cuMemcpyAsync, (Address to, Address from, size_t size), linear(s, to, from, size))
SUREFUSE_TRANSFER(cuMemcpyHtoD_v2, cuMemcpyHtoDAsync_v2, (Address to, Address from, size_t size),
                  linear(s, to, from, size, abi::kHostToDevice))
SUREFUSE_TRANSFER(cuMemcpyDtoH_v2, cuMemcpyDtoHAsync_v2, (Address to, Address from, size_t size),
                  linear(s, to, from, size, abi::kDeviceToHost))
SUREFUSE_TRANSFER(cuMemcpyDtoD_v2, cuMemcpyDtoDAsync_v2, (Address to, Address from, size_t size),
                  linear(s, to, from, size, abi::kDeviceToDevice))
SUREFUSE_TRANSFER(cudaMemcpyToSymbol, cudaMemcpyToSymbolAsync,
                  (const void* symbol, Address from, size_t size, size_t offset, Direction direction),
                  linear(s, in_symbol(s, symbol, offset), from, size, direction))
SUREFUSE_TRANSFER(cudaMemcpyFromSymbol, cudaMemcpyFromSymbolAsync,
                  (Address to, const void* symbol, size_t size, size_t offset, Direction direction),
                  linear(s, to, in_symbol(s, symbol, offset), size, direction))

SUREFUSE_TRANSFER(cudaMemcpy2D, cudaMemcpy2DAsync,
                  (Address to, size_t to_pitch, Address from, size_t from_pitch, size_t width, size_t height,
                   Direction direction),
                  flat(s, {to, to_pitch}, {from, from_pitch}, width, height, direction))
SUREFUSE_TRANSFER(cudaMemcpy3D, cudaMemcpy3DAsync, (const abi::RuntimeCopy* copy), volume(s, out(copy)))
SUREFUSE_TRANSFER(cuMemcpy2D_v2, cuMemcpy2DAsync_v2, (const abi::FlatCopy* copy),
                  volume(s, out(copy).widened()))
SUREFUSE_TRANSFER(cuMemcpy3D_v2, cuMemcpy3DAsync_v2, (const abi::Copy* copy), volume(s, out(copy)))
SUREFUSE_CALL(cuMemcpy2DUnaligned_v2, (const abi::FlatCopy* copy), run(s, volume(s, out(copy).widened())))

SUREFUSE_TRANSFER(cudaMemcpy2DToArray, cudaMemcpy2DToArrayAsync,
                  (Address array, size_t x, size_t y, Address from, size_t pitch, size_t width, size_t height,
                   Direction direction),
                  flat(s, in_array(s, array, x, y, width, height), {from, pitch}, width, height, direction))
SUREFUSE_TRANSFER(cudaMemcpy2DFromArray, cudaMemcpy2DFromArrayAsync,
                  (Address to, size_t pitch, Address array, size_t x, size_t y, size_t width, size_t height,
                   Direction direction),
                  flat(s, {to, pitch}, in_array(s, array, x, y, width, height), width, height, direction))
SUREFUSE_CALL(cudaMemcpy2DArrayToArray,
              (Address to, size_t to_x, size_t to_y, Address from, size_t x, size_t y, size_t width,
               size_t height, Direction direction),
              run(s, flat(s, in_array(s, to, to_x, to_y, width, height),
                          in_array(s, from, x, y, width, height), width, height, direction)))
SUREFUSE_TRANSFER(cudaMemcpyToArray, cudaMemcpyToArrayAsync,
                  (Address array, size_t x, size_t y, Address from, size_t size, Direction direction),
                  linear(s, along_array(s, array, x, y), from, size, direction))
SUREFUSE_TRANSFER(cudaMemcpyFromArray, cudaMemcpyFromArrayAsync,
                  (Address to, Address array, size_t x, size_t y, size_t size, Direction direction),
                  linear(s, to, along_array(s, array, x, y), size, direction))
SUREFUSE_CALL(cudaMemcpyArrayToArray,
              (Address to, size_t to_x, size_t to_y, Address from, size_t x, size_t y, size_t size),
              run(s, linear(s, along_array(s, to, to_x, to_y), along_array(s, from, x, y), size)))
SUREFUSE_TRANSFER(cuMemcpyHtoA_v2, cuMemcpyHtoAAsync_v2, (Address array, size_t x, Address from, size_t size),
                  linear(s, along_array(s, array, x, 0), from, size))
SUREFUSE_TRANSFER(cuMemcpyAtoH_v2, cuMemcpyAtoHAsync_v2, (Address to, Address array, size_t x, size_t size),
                  linear(s, to, along_array(s, array, x, 0), size))

SUREFUSE_TRANSFER(cudaMemset, cudaMemsetAsync, (Address to, int value, size_t size),
                  filling({to}, value, 1, {size, 1, 1}))
SUREFUSE_TRANSFER(cudaMemset2D, cudaMemset2DAsync,
                  (Address to, size_t pitch, int value, size_t width, size_t height),
                  filling({to, pitch}, value, 1, {width, height, 1}))
SUREFUSE_TRANSFER(cudaMemset3D, cudaMemset3DAsync, (abi::PitchedPointer to, int value, Extent extent),
                  filling({to.address, to.pitch, to.height}, value, 1, extent))
SUREFUSE_TRANSFER(cuMemsetD8_v2, cuMemsetD8Async, (Address to, std::uint8_t value, size_t count),
                  filling({to}, value, 1, {count, 1, 1}))
SUREFUSE_TRANSFER(cuMemsetD16_v2, cuMemsetD16Async, (Address to, std::uint16_t value, size_t count),
                  filling({to}, value, 2, {count, 1, 1}))
SUREFUSE_TRANSFER(cuMemsetD32_v2, cuMemsetD32Async, (Address to, std::uint32_t value, size_t count),
                  filling({to}, value, 4, {count, 1, 1}))
SUREFUSE_TRANSFER(cuMemsetD2D8_v2, cuMemsetD2D8Async,
                  (Address to, size_t pitch, std::uint8_t value, size_t width, size_t height),
                  filling({to, pitch}, value, 1, {width, height, 1}))
SUREFUSE_TRANSFER(cuMemsetD2D16_v2, cuMemsetD2D16Async,
                  (Address to, size_t pitch, std::uint16_t value, size_t width, size_t height),
                  filling({to, pitch}, value, 2, {width, height, 1}))
SUREFUSE_TRANSFER(cuMemsetD2D32_v2, cuMemsetD2D32Async,
                  (Address to, size_t pitch, std::uint32_t value, size_t width, size_t height),
                  filling({to, pitch}, value, 4, {width, height, 1}))

SUREFUSE_NODE(cudaGraphAddMemcpyNode, (const abi::RuntimeCopy* copy), as_work(s, volume(s, out(copy))))
SUREFUSE_NODE(cuGraphAddMemcpyNode, (const abi::Copy* copy), as_work(s, volume(s, out(copy))))
SUREFUSE_NODE(cudaGraphAddMemcpyNode1D, (Address to, Address from, size_t size, Direction direction),
              as_work(s, linear(s, to, from, size, direction)))
SUREFUSE_NODE(cudaGraphAddMemsetNode, (const abi::FillNode* fill), as_work(s, filling(out(fill))))
SUREFUSE_NODE(cuGraphAddMemsetNode, (const abi::FillNode* fill), as_work(s, filling(out(fill))))

}  // namespace surefuse::intercept
