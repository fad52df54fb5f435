// The structures that only CUDA's runtime has. A test compares them with the toolkit's headers.
#pragma once

#include "intercept/cuda_abi.h"

namespace surefuse::intercept::abi {

/// `cudaChannelFormatDesc`
struct ChannelFormat {
  std::array<int, 4> bits;
  int kind;
};

/// `cudaPitchedPtr`
struct PitchedPointer {
  Address address = 0;
  std::size_t pitch = 0;
  std::size_t width = 0;
  std::size_t height = 0;
};

enum Direction : int { kHostToHost, kHostToDevice, kDeviceToHost, kDeviceToDevice, kAnyDirection };

/// `cudaMemcpy3DParms`. Along x it counts texels if either side is an array, and else bytes.
struct RuntimeCopy {
  struct Side {
    Address array = 0;
    Extent position;
    PitchedPointer pointer;
  };

  Side from;
  Side to;
  Extent extent;
  Direction direction = kAnyDirection;
};

/// The start of `cudaTextureDesc`.
struct RuntimeTextureDescriptor {
  std::array<int, 3> address_modes;
  int filter;
  int reads_normalized;
  int is_srgb;
  std::array<std::uint32_t, 4> border;
  int normalizes_coordinates;
};

/// The start of `cudaFuncAttributes`. The integers are the attributes from `kRegisters` on.
struct FunctionAttributes {
  std::size_t shared_bytes;
  std::size_t constant_bytes;
  std::size_t local_bytes;
  int most_threads;
  std::array<int, kFunctionAttributes - kRegisters> others;
};

/// The start of `cudaPointerAttributes`.
struct PointerAttributes {
  enum Type : int { kUnregistered, kHost, kDevice, kManaged };

  Type type;
  int device;
  Address on_device;
  Address on_host;
};

/// `cudaKernelNodeParams`, and the start of `CUDA_KERNEL_NODE_PARAMS`.
struct KernelNode {
  const void* function;
  Dim3 grid;
  Dim3 block;
  unsigned shared_bytes;
  void** arguments;
  void** extra;
};

/// `cudaMemsetParams`, and `CUDA_MEMSET_NODE_PARAMS`.
struct FillNode {
  Address address;
  std::size_t pitch;
  unsigned value;
  unsigned element_bytes;
  std::size_t width;
  std::size_t height;
};

/// `cudaHostNodeParams`
struct HostNode {
  void (*function)(void*);
  void* data;
};

/// `CUDA_MEMCPY2D`
struct FlatCopy {
  struct Side {
    std::size_t x;
    std::size_t y;
    int type;
    const void* host;
    Address device;
    Address array;
    std::size_t pitch;

    Copy::Side widened() const { return {{x, y}, 0, type, host, device, array, nullptr, pitch}; }
  };

  Side from;
  Side to;
  std::size_t width;
  std::size_t height;

  Copy widened() const { return {from.widened(), to.widened(), {width, height, 1}}; }
};

}  // namespace surefuse::intercept::abi
