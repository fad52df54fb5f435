// Builds an RMS norm, and runs it on two vectors' memory.
#include <surefuse/surefuse.h>

#include <cstdio>
#include <vector>

namespace sf = surefuse;

sf::Program rms_norm() {
  sf::ProgramBuilder builder("rms_norm");
  const sf::Size rows = builder.symbol("M");
  const sf::Size columns = builder.symbol("N");
  const sf::Tensor x = builder.input("x", sf::DType::F32, {rows, columns});
  const sf::Tensor epsilon = builder.scalar("epsilon", sf::DType::F32);
  builder.output("y", x * rsqrt(mean(x * x, -1, /*keepdims=*/true) + epsilon));
  return builder.build();
}

int main() {
  const std::vector<float> x{1, 7, -3, 3};
  std::vector<float> y(x.size());
  try {
    const sf::CompiledProgram compiled(rms_norm(), {.device = "cpu"});
    compiled.run({sf::Buffer(x.data(), sf::DType::F32, {2, 2}), 1e-6},
                 {sf::Buffer(y.data(), sf::DType::F32, {2, 2})});
  } catch (const sf::Error& error) {
    std::fprintf(stderr, "error: %s\n", error.what());
    return 2;
  }
  std::printf("%.2f %.2f\n%.2f %.2f\n", y[0], y[1], y[2], y[3]);
}
