// Compiles a softmax at start-up, and then serves requests on any device without compiling.
#include <surefuse/surefuse.h>

#include <cstdio>
#include <span>
#include <string>
#include <vector>

namespace sf = surefuse;

int main(int argc, char** argv) try {
  const std::string device = argc > 1 ? argv[1] : "cpu";
  const sf::Program program = sf::Program::parse("input x: f32[B, 4]; y = softmax(x); output y");
  const sf::CompiledProgram compiled(program, {.device = device});

  // At start-up: compile for batches of 1 to 8 rows, and allocate for the largest.
  compiled.prepare({{"B", 1, 8}});
  compiled.forbid_compiling();
  const sf::DeviceMemory x(device, sizeof(float[8][4]));
  const sf::DeviceMemory y(device, sizeof(float[8][4]));

  // For each request: here, a batch of two rows.
  std::vector<float> values{0, 0, 0, 0, 1, 2, 3, 4};
  x.upload(std::as_bytes(std::span(values)));
  compiled.run({sf::Buffer(x.bytes().data(), sf::DType::F32, {2, 4})},
               {sf::Buffer(y.bytes().data(), sf::DType::F32, {2, 4})});
  y.download(std::as_writable_bytes(std::span(values)));
  for (const float value : values) std::printf("%.2f ", value);
  std::printf("\n");
} catch (const sf::Error& error) {
  std::fprintf(stderr, "error: %s\n", error.what());
  return 2;
}
