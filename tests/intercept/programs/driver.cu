// Uses only the driver, which it finds as a static runtime does. Its argument is this file's fat binary.
#include <cuda.h>
#include <dlfcn.h>

#include <cstdio>
#include <cstdlib>

#ifdef __CUDACC__
__constant__ float bias;

extern "C" __global__ void widen(cudaTextureObject_t source, float* wide, int n) {
  if (threadIdx.x < n) wide[threadIdx.x] = tex2D<float>(source, threadIdx.x * 0.25f, 0.75f) + bias;
}
#endif

void* find(const char* name) {
  static const auto look_up = reinterpret_cast<decltype(&cuGetProcAddress)>(
      dlsym(dlopen("libcuda.so.1", RTLD_NOW), "cuGetProcAddress_v2"));
  void* function = nullptr;
  look_up(name, &function, CUDA_VERSION, 0, nullptr);
  return function;
}

#define CALL(name, ...)                                                                      \
  if (const CUresult result = reinterpret_cast<decltype(&name)>(find(#name))(__VA_ARGS__)) { \
    std::printf("%s: %d\n", #name, result);                                                  \
    std::exit(1);                                                                            \
  }

int main(int, char** arguments) {
  CUcontext context;
  CUmodule module;
  CUfunction function;
  CALL(cuInit, 0);
  CALL(cuDevicePrimaryCtxRetain, &context, 0);
  CALL(cuCtxSetCurrent, context);
  CALL(cuModuleLoad, &module, arguments[1]);
  CALL(cuModuleGetFunction, &function, module, "widen");

  CUdeviceptr variable;
  const float half = 0.5f;
  CALL(cuModuleGetGlobal, &variable, nullptr, module, "bias");
  CALL(cuMemcpyHtoD, variable, &half, sizeof half);

  const float texels[2][4] = {{1, 2, 4, 8}, {0, 0, 16, 0}};
  const CUDA_ARRAY_DESCRIPTOR shape{4, 2, CU_AD_FORMAT_FLOAT, 1};
  CUDA_RESOURCE_DESC resource{CU_RESOURCE_TYPE_ARRAY};
  CALL(cuArrayCreate, &resource.res.array.hArray, &shape);
  const CUDA_MEMCPY2D copy{.srcMemoryType = CU_MEMORYTYPE_HOST,
                           .srcHost = texels,
                           .srcPitch = sizeof texels[0],
                           .dstMemoryType = CU_MEMORYTYPE_ARRAY,
                           .dstArray = resource.res.array.hArray,
                           .WidthInBytes = sizeof texels[0],
                           .Height = 2};
  CALL(cuMemcpy2D, &copy);
  const CUDA_TEXTURE_DESC sampler{.filterMode = CU_TR_FILTER_MODE_LINEAR};

  struct {
    CUtexObject source;
    CUdeviceptr wide;
    int n = 8;
  } packed;
  float wide[24];
  CALL(cuTexObjectCreate, &packed.source, &resource, &sampler, nullptr);
  CALL(cuMemAlloc, &packed.wide, sizeof wide);
  void* each[] = {&packed.source, &packed.wide, &packed.n};
  CALL(cuLaunchKernel, function, 1, 1, 1, 32, 1, 1, 0, nullptr, each, nullptr);
  size_t size = 20;
  void* all[] = {CU_LAUNCH_PARAM_BUFFER_POINTER, &packed, CU_LAUNCH_PARAM_BUFFER_SIZE, &size,
                 CU_LAUNCH_PARAM_END};
  packed.wide += 8 * sizeof(float);
  packed.n = 12;
  CALL(cuLaunchKernel, function, 1, 1, 1, 32, 1, 1, 0, nullptr, nullptr, all);
  CALL(cuMemcpyDtoH, wide, packed.wide - 8 * sizeof(float), 20 * sizeof(float));
  for (int i = 0; i < 20; ++i) std::printf("%g%c", wide[i], i == 19 ? '\n' : ' ');
  CALL(cuTexObjectDestroy, packed.source);
  CALL(cuModuleUnload, module);
}
