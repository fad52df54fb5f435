// What a function of the language takes and gives: a tensor, a number, a list, a word or a part of an index.
#pragma once

#include <memory>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "graph/primitives.h"

namespace surefuse::graph {

class Argument {
 public:
  struct None {};
  struct Ellipsis {};
  /// A weak tensor stands for a Python number: it is a `scalar` input, or was computed from those and from
  /// literals and sizes alone. It takes the dtype of the tensors that it meets.
  struct Tensor {
    Value value;
    bool weak = false;
  };
  /// A choice, such as `tanh` in `approximate=tanh`, or a dtype's name.
  struct Word {
    std::string text;
  };
  /// `start:stop:step`
  struct Range {
    std::optional<Expr> start;
    std::optional<Expr> stop;
    std::int64_t step = 1;
  };

  Argument() = default;
  Argument(Value value) : content_(Tensor{value}) {}
  Argument(Tensor tensor) : content_(tensor) {}
  /// An integer or a symbolic size.
  Argument(Expr size) : content_(std::move(size)) {}
  Argument(Ellipsis ellipsis) : content_(ellipsis) {}
  Argument(Word word) : content_(std::move(word)) {}
  Argument(Range range) : content_(std::move(range)) {}
  static Argument boolean(bool value);
  static Argument real(double value);
  static Argument list(std::vector<Argument> items);

  /// The content if it is a `T`: one of the types above, `Expr`, `double` or `bool`. Otherwise null.
  template <class T>
  const T* as() const {
    return std::get_if<T>(&content_);
  }
  /// Null unless this is a list.
  const std::vector<Argument>* items() const;

  bool is_none() const { return as<None>() != nullptr; }
  /// Whether arithmetic can use it: a tensor, a size or a literal.
  bool is_numeric() const { return as<Tensor>() || as<Expr>() || as<double>() || as<bool>(); }
  /// The value of an integer or real literal.
  std::optional<double> number() const;
  std::optional<std::int64_t> integer() const;

 private:
  struct List;
  std::variant<None, Ellipsis, Tensor, Expr, double, bool, Word, Range, std::shared_ptr<const List>> content_;
};

/// `true`, `false`, `None`, `inf` and `nan`.
std::optional<Argument> find_named_constant(std::string_view name);

/// For messages: "f32[M, N]", "0.5", "[0, 1]".
std::string describe(const Builder& builder, const Argument& argument);

/// The shortest text that reads back as this real number, and not as an integer.
std::string spell_real(double value);

}  // namespace surefuse::graph
