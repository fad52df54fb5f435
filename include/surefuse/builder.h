// Builds a program in C++, with the meaning that the same operations have in a `.fuse` file.
//
//     ProgramBuilder builder;
//     const Tensor x = builder.input("x", DType::F32, {builder.symbol("M"), builder.symbol("N")});
//     builder.output("y", x * rsqrt(mean(x * x, -1, true) + 1e-6));
//     const Program program = builder.build();
//
// A mistake throws an `Error` at the operation that makes it. One builder and its values belong to one thread
// at a time.
#pragma once

#include <concepts>
#include <cstdint>
#include <initializer_list>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "surefuse/program.h"
#include "surefuse/schedule.h"

namespace surefuse {

namespace graph {
class Argument;
struct Draft;
}  // namespace graph

class Tensor;
struct Slice;

/// Whatever a function may take. Everything converts to it by itself, so it need seldom be named.
class Operand {
 public:
  Operand();  ///< `None`
  Operand(bool value);
  template <std::integral Integer>
  Operand(Integer value) : Operand(of_integer(static_cast<std::int64_t>(value))) {}
  Operand(double value);
  Operand(DType dtype);
  Operand(const char* word);  ///< A choice, such as "tanh", or "..." in an index.
  Operand(const Slice& slice);
  Operand(std::initializer_list<Operand> items) : Operand(of_items(items)) {}
  template <class Item>
  Operand(const std::vector<Item>& items)
      : Operand(of_items(std::vector<Operand>(items.begin(), items.end()))) {}

  // As in NumPy: `/` is true division, and `%` has the sign of the divisor.
  friend Tensor operator+(const Operand& a, const Operand& b);
  friend Tensor operator-(const Operand& a, const Operand& b);
  friend Tensor operator*(const Operand& a, const Operand& b);
  friend Tensor operator/(const Operand& a, const Operand& b);
  friend Tensor operator%(const Operand& a, const Operand& b);
  friend Tensor operator&(const Operand& a, const Operand& b);
  friend Tensor operator|(const Operand& a, const Operand& b);
  friend Tensor operator^(const Operand& a, const Operand& b);
  friend Tensor operator<<(const Operand& a, const Operand& b);
  friend Tensor operator>>(const Operand& a, const Operand& b);
  friend Tensor operator==(const Operand& a, const Operand& b);
  friend Tensor operator!=(const Operand& a, const Operand& b);
  friend Tensor operator<(const Operand& a, const Operand& b);
  friend Tensor operator<=(const Operand& a, const Operand& b);
  friend Tensor operator>(const Operand& a, const Operand& b);
  friend Tensor operator>=(const Operand& a, const Operand& b);
  friend Tensor operator-(const Operand& x);
  friend Tensor operator~(const Operand& x);

 private:
  friend struct graph::Draft;
  static Operand of_integer(std::int64_t value);
  static Operand of_items(const std::vector<Operand>& items);

  std::shared_ptr<graph::Draft> draft_;  // null for a literal
  std::shared_ptr<const graph::Argument> argument_;
};

/// An extent: a number, a symbol, or arithmetic on those. Beside a tensor it acts as a number does.
class Size : public Operand {
 public:
  template <std::integral Integer>
  Size(Integer value) : Operand(static_cast<std::int64_t>(value)) {}

  /// The number, if no symbol is involved.
  std::optional<std::int64_t> constant() const;

  friend Size operator+(const Size& a, const Size& b);
  friend Size operator-(const Size& a, const Size& b);
  friend Size operator*(const Size& a, const Size& b);
  friend Size operator/(const Size& a, const Size& b);  ///< Rounds down.
  friend Size operator%(const Size& a, const Size& b);
  friend Size operator-(const Size& x);

 private:
  friend struct graph::Draft;
  Size() = default;
};

/// `start:stop:step` in an index. `Slice{}` takes a whole axis, and `Slice{.stop = 3}` its first three.
struct Slice {
  std::optional<Size> start = {};
  std::optional<Size> stop = {};
  std::int64_t step = 1;
};

/// A value of a program that is being built. It holds no data.
class Tensor : public Operand {
 public:
  DType dtype() const;
  std::vector<Size> shape() const;

  Tensor astype(DType dtype) const;

  /// NumPy's indexing: `x[3]`, `x[indices]`, `x[{"...", Slice{.step = -1}}]`. `Operand()` adds an axis.
  Tensor operator[](const Operand& index) const;

  /// Gives the value a name, by which reports and generated code know it.
  Tensor named(std::string_view name) const;

  // A hand-written schedule, which replaces the automatic one. Its meaning is checked on compiling.
  const Tensor& split(int loop, std::int64_t factor) const;
  const Tensor& merge(int loop) const;
  const Tensor& reorder(const std::vector<int>& loops) const;
  const Tensor& parallelize(int loop, Parallel how) const;
  /// Reduces those loops first. The result can be scheduled, and nothing else.
  Tensor rfactor(const std::vector<int>& loops) const;
  const Tensor& cache(Memory memory) const;
  const Tensor& compute_at(const Tensor& consumer, int position, Inlining inlining = Inlining::Strict) const;

 private:
  friend struct graph::Draft;
  Tensor() = default;
};

/// Copies of a builder add to the same program.
class ProgramBuilder {
 public:
  /// `name` stands for the program in messages.
  explicit ProgramBuilder(std::string name = "<program>");

  /// The same name gives the same symbol.
  Size symbol(std::string_view name);
  Tensor input(std::string_view name, DType dtype, const std::vector<Size>& shape);
  /// An input that is passed by value.
  Tensor scalar(std::string_view name, DType dtype);
  void output(std::string_view name, const Tensor& value);

  /// 0, 1, 2, ... as i64.
  Tensor iota(const Size& extent);
  Tensor full(const std::vector<Size>& shape, const Operand& value, DType dtype);

  /// The program so far.
  Program build() const;

 private:
  std::shared_ptr<graph::Draft> draft_;
};

}  // namespace surefuse
