// What both stand-ins need to declare CUDA's functions. They export those, and hide all else.
#pragma once

#define SUREFUSE_EXPORT extern "C" __attribute__((visibility("default")))

/// The parameters of `cuLaunchKernel` that lie between the function and its arguments.
#define SUREFUSE_GEOMETRY                                                                                  \
  unsigned grid_x, unsigned grid_y, unsigned grid_z, unsigned block_x, unsigned block_y, unsigned block_z, \
      unsigned shared_bytes, Stream stream
