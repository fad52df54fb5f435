// Each program here prints what NAME.expected holds, which an H200 printed.
#pragma once

#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <vector>

#define CHECK(call)                                                  \
  if (const cudaError_t error = (call)) {                            \
    std::printf("line %d: %s\n", __LINE__, cudaGetErrorName(error)); \
    std::exit(1);                                                    \
  }

inline uint32_t next_random() {
  static uint64_t state = 1;
  return (state = state * 6364136223846793005 + 1442695040888963407) >> 32;
}

template <class T>
std::vector<T> random_numbers(size_t count, uint32_t limit) {
  std::vector<T> values(count);
  for (T& value : values) value = static_cast<T>(next_random() % limit);
  return values;
}

template <class T>
T* allocate(size_t count) {
  T* data = nullptr;
  CHECK(cudaMalloc(&data, count * sizeof(T)));
  return data;
}

template <class T>
T* upload(const std::vector<T>& values) {
  T* data = allocate<T>(values.size());
  CHECK(cudaMemcpy(data, values.data(), values.size() * sizeof(T), cudaMemcpyHostToDevice));
  return data;
}

template <class T>
std::vector<T> download(const T* data, size_t count) {
  std::vector<T> values(count);
  CHECK(cudaMemcpy(values.data(), data, count * sizeof(T), cudaMemcpyDeviceToHost));
  return values;
}

template <class T>
unsigned digest(const std::vector<T>& values, unsigned hash = 2166136261) {
  const auto* bytes = reinterpret_cast<const unsigned char*>(values.data());
  for (size_t i = 0; i < values.size() * sizeof(T); ++i) hash = (hash ^ bytes[i]) * 16777619;
  return hash;
}
