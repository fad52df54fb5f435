// The device code that a program hands to CUDA: a fat binary, a cubin or PTX.
#pragma once

#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace surefuse::intercept {

/// Either may be empty.
struct Code {
  std::string ptx;
  std::string cubin;
};

/// CUDA takes an image by its address alone, so its own header must say how long it is. nvcc's wrapper holds
/// one, or with separate compilation the linked image and then one for each source.
std::vector<std::string_view> images_at(const void* address);
/// Whether it is such a wrapper, which lasts as long as the code that it came with.
bool is_wrapper(const void* address);

/// Of what `images_at` gave: the linked cubin, and the PTX of all the sources.
Code code_in(std::span<const std::string_view> images, int capability);
/// What suits a GPU of this compute capability best. If all the PTX is for later GPUs, it takes the earliest.
/// Throws an `Error` if the image is damaged.
Code code_in(std::string_view image, int capability);

}  // namespace surefuse::intercept
