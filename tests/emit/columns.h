// Runs many elementwise operations in one kernel, since compiling is what takes the time.
#pragma once

#include <cstdint>
#include <vector>

#include "backend/backend.h"
#include "lower/kernel.h"
#include "testing/run_kernel.h"

namespace surefuse::test {

/// The elements of a tensor of any dtype.
class Column {
 public:
  Column(DType dtype, std::size_t size) : dtype_(dtype), bytes_(size * size_of(dtype)) {}

  DType dtype() const { return dtype_; }
  std::size_t size() const { return bytes_.size() / size_of(dtype_); }
  std::vector<std::byte>& bytes() { return bytes_; }
  const std::vector<std::byte>& bytes() const { return bytes_; }

  graph::Literal operator[](std::size_t index) const;
  void set(std::size_t index, graph::Literal value);

 private:
  DType dtype_;
  std::vector<std::byte> bytes_;
};

/// Every column's size is a multiple of this.
constexpr std::size_t kColumnGranule = 64;

/// `values` again and again, each of them `run` times in a row, for at least `size` elements.
Column cycle(const std::vector<graph::Literal>& values, std::size_t size, std::size_t run = 1);

/// Zeros, ones, extremes, ties and the like.
std::vector<graph::Literal> edge_values(DType dtype);

struct Application {
  graph::Op op;
  DType result;
  std::vector<int> inputs;
  plan::Accuracy accuracy = plan::Accuracy::Portable;
  unsigned splats = 0;   // a bit for each operand that is its vector's first element, in every lane
  bool widened = false;  // the operands are cast to f32 first, and the result from it
};

/// A column for each application.
std::vector<Column> apply_all(backend::Device& device, int lanes, const std::vector<Column>& inputs,
                              const std::vector<Application>& applications, bool one_nan = false);

/// The same bits, or both NaN.
bool same_value(graph::Literal a, graph::Literal b);

}  // namespace surefuse::test
