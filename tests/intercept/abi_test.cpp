// Compares our declarations of CUDA's structures and numbers with the toolkit's.
#ifdef SUREFUSE_HAS_CUDA_HEADER
#include <cuda.h>
#include <driver_types.h>
#include <gtest/gtest.h>
#include <texture_types.h>

#include <cstring>

#include "intercept/simulated/device.h"
#include "stand_ins/simulate/runtime_abi.h"

namespace surefuse::intercept::abi {
namespace {

#define EXPECT_AT(Ours, member, Theirs, field) EXPECT_EQ(offsetof(Ours, member), offsetof(Theirs, field))

TEST(Abi, StructuresLieAsInTheHeaders) {
  EXPECT_EQ(sizeof(LaunchAttribute), sizeof(CUlaunchAttribute));
  EXPECT_AT(LaunchAttribute, value, cudaLaunchAttribute, val);
  EXPECT_AT(LaunchConfig<unsigned>, attribute_count, CUlaunchConfig, numAttrs);
  EXPECT_AT(LaunchConfig<std::size_t>, attribute_count, cudaLaunchConfig_t, numAttrs);
  EXPECT_AT(ArrayDescriptor, flags, CUDA_ARRAY3D_DESCRIPTOR, Flags);
  EXPECT_AT(FlatArrayDescriptor, format.channels, CUDA_ARRAY_DESCRIPTOR, NumChannels);
  EXPECT_EQ(sizeof(PaddedResource), sizeof(CUDA_RESOURCE_DESC));
  EXPECT_AT(Resource<ArrayFormat>, width, CUDA_RESOURCE_DESC, res.linear.sizeInBytes);
  EXPECT_AT(Resource<ArrayFormat>, pitch, CUDA_RESOURCE_DESC, res.pitch2D.pitchInBytes);
  EXPECT_AT(Resource<ChannelFormat>, pitch, cudaResourceDesc, res.pitch2D.pitchInBytes);
  EXPECT_EQ(sizeof(TextureDescriptor), sizeof(CUDA_TEXTURE_DESC));
  EXPECT_AT(TextureDescriptor, border, CUDA_TEXTURE_DESC, borderColor);
  EXPECT_AT(RuntimeTextureDescriptor, normalizes_coordinates, cudaTextureDesc, normalizedCoords);
  EXPECT_AT(Copy, to.height, CUDA_MEMCPY3D, dstHeight);
  EXPECT_AT(FlatCopy, height, CUDA_MEMCPY2D, Height);
  EXPECT_AT(RuntimeCopy, direction, cudaMemcpy3DParms, kind);
  EXPECT_AT(FunctionAttributes, others, cudaFuncAttributes, numRegs);
  EXPECT_LE(sizeof(FunctionAttributes), sizeof(cudaFuncAttributes));
  EXPECT_AT(PointerAttributes, on_host, cudaPointerAttributes, hostPointer);
  EXPECT_AT(KernelNode, extra, cudaKernelNodeParams, extra);
  EXPECT_AT(FillNode, height, cudaMemsetParams, height);
}

TEST(Abi, TheDevicesPropertiesAreItsAttributesAndFillTheStructure) {
  struct {
    cudaDeviceProp gpu;
    int after = -1;
  } described;
  std::memset(&described.gpu, 0xff, sizeof described.gpu);
  device::describe(&described.gpu, CUDA_VERSION / 1000);
  const cudaDeviceProp& gpu = described.gpu;
  EXPECT_EQ(gpu.name, device::kName);
  EXPECT_EQ(gpu.totalGlobalMem, device::kMemoryBytes);
  EXPECT_EQ(gpu.multiProcessorCount, device::attribute(cudaDevAttrMultiProcessorCount));
  EXPECT_EQ(gpu.maxTexture2DLinear[2], device::attribute(cudaDevAttrMaxTexture2DLinearPitch));
  EXPECT_EQ(gpu.l2CacheSize, device::attribute(cudaDevAttrL2CacheSize));
  EXPECT_EQ(gpu.reservedSharedMemPerBlock, device::attribute(cudaDevAttrReservedSharedMemoryPerBlock));
  EXPECT_EQ(gpu.clusterLaunch, 1);
  EXPECT_EQ(*std::rbegin(gpu.reserved), 0);
  EXPECT_EQ(described.after, -1);
}

}  // namespace
}  // namespace surefuse::intercept::abi
#endif
